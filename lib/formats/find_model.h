// Finds the file that holds a model's graph, among the files around it.
#pragma once

#include <string>

namespace tensorctl {

// From whichever part of a model the user named. Errors name the path.
std::string FindModelFile(std::string path);

// Goes down through folders that have no model or checkpoint and one subfolder, or one file and nothing else.
std::string WithoutWrappers(std::string folder);

}  // namespace tensorctl
