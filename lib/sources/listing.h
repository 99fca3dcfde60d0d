// From a SOURCE to its files.
#pragma once

#include <set>
#include <string>

#include "lib/sources/listed_file.h"

namespace tensorctl {

// A file, a folder, an archive, a glob, @list or "-". It has at least one file. `read` gets every file on the disk that
// the source consists of.
FileList ListSource(const std::string& source, std::set<FileIdentity>& read);

// The paths inside a folder, at any depth and in order. Hidden files and folders are left out, and so are pipes and
// devices, whose reading may never end. Links to folders are not followed, since they may form a loop.
std::vector<std::string> PathsInFolder(const std::string& folder);

}  // namespace tensorctl
