// Serialized tf.Examples from plain JSON features: {"age": 31, "city": "Oslo", "scores": [0.5, 1]}.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/function_ref.h"
#include "lib/base/tensor.h"

namespace tensorctl {

// An object gives a string scalar and a list of objects a vector; any other JSON gives no tensor. A feature
// that is null is left out. `dtype_of` says what a feature of that name is parsed as.
Tensor ExamplesFromJson(std::string_view json, FunctionRef<DType(const std::string&)> dtype_of);

}  // namespace tensorctl
