// What ZerosLike and AddN make of scalar variants that hold lists or optionals, as gradients need them.
#pragma once

#include "lib/base/tensor.h"

namespace tensorctl {

// `depth` counts the variants around them.
Tensor ZerosLikeVariant(const Tensor& variant, int depth = 0);
Tensor AddVariants(const Tensor& a, const Tensor& b, int depth = 0);

}  // namespace tensorctl
