// A folder with a file for each item.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/batch/results.h"

namespace tensorctl {

// The item's name, changed where it must be to stay inside the folder. Two names never give one path.
std::string MirroredPath(std::string_view item_name);

// Empty unless the folder has results of other items than those that `next_name` gives.
std::string DescribeOtherResults(const ResultOptions& options, FunctionRef<std::optional<std::string>()> next_name);

}  // namespace tensorctl
