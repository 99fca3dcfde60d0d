// Files that are one item each.
#pragma once

#include <memory>
#include <vector>

#include "lib/sources/rows.h"

namespace tensorctl {

// A file with an empty name is one that its source lacks.
std::unique_ptr<ItemSource> OpenFiles(std::shared_ptr<const FileList> list, const SourceOptions& options);

// Puts the lists in one order, with an empty name where a list lacks a stem that another has. The stem of a
// file in a folder includes its subfolders.
void AlignByStem(std::vector<FileList>& lists);

}  // namespace tensorctl
