// TensorFlow's encoding of nested Python values, which describes what a saved function takes and returns.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/base/shape.h"

namespace tensorctl {

// A tensor in such a value, or a ragged or sparse one, which is several.
struct TensorLeaf {
  std::string keys;       // Of the dictionaries around it, between slashes.
  std::string_view name;  // Of its TensorSpec; may be empty.
  Shape shape = Shape::Unknown();
  bool is_composite = false;
  int64_t count = 1;  // Of the plain tensors. 0 if an old file does not say.
};

// In the order of the function's arguments or results.
std::vector<TensorLeaf> TensorLeavesOf(std::string_view value);

// The members of a list, tuple, named tuple or dictionary, with their keys if they have any. A dictionary's are sorted.
std::vector<std::pair<std::string_view, std::string_view>> MembersOf(std::string_view value);

std::string_view PythonString(std::string_view value);  // Empty for anything else.
bool IsPythonTrue(std::string_view value);

}  // namespace tensorctl
