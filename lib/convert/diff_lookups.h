// What differs between the vocabularies of two models: their asset files and their tables.
#pragma once

#include <string>

#include "lib/base/compare.h"
#include "lib/convert/rewrites.h"

namespace tensorctl {

// These say how the two differ, and nothing if they do not.
std::string DescribeAssets(const std::string& a_path, const std::string& b_path);
// Blind to the order of entries.
std::string DescribeTables(const TableEntries& a, const TableEntries& b, Tolerance tolerance);

}  // namespace tensorctl
