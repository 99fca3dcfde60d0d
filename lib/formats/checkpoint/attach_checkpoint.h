// Gives a model that has been read the checkpoint that the user named. These differ in what they do if `named` is
// empty.
#pragma once

#include <string>

#include "lib/graph/model.h"

namespace tensorctl {

// Looks for none.
void AttachNamedCheckpoint(const std::string& named, Model& model);
// Takes a SavedModel's own.
void AttachVariablesFolder(const std::string& named, Model& model);
// Takes the one with a .meta file's prefix, or else the latest in the folder, if the graph restores anything.
void AttachTrainingCheckpoint(const std::string& named, Model& model);

}  // namespace tensorctl
