// Numbers in text, as TensorFlow's ops read them.
#pragma once

#include <string_view>

#include "lib/base/tensor.h"

namespace tensorctl {

// Sets one element of a string, integer or float tensor. Space around a number is allowed; anything else,
// or an integer that does not fit, is bad input.
void ParseElement(std::string_view text, Tensor& tensor, int64_t index);

}  // namespace tensorctl
