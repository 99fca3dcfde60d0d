// The conversion that a user's values get on their way into a model.
#pragma once

#include "lib/base/tensor.h"

namespace tensorctl {

// Allows a rounding between float types, and whatever loses nothing. Any other change of a value, such as
// 1.5 or 2^40 into int32, is bad input. An unknown dtype leaves the tensor as it is.
Tensor ExactCast(const Tensor& tensor, DType dtype);

}  // namespace tensorctl
