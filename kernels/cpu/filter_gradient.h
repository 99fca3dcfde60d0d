// The gradient of a convolution with respect to its filter, for channels-last tensors of float32 or float64.
#pragma once

#include "kernels/common/window.h"
#include "lib/base/tensor.h"

namespace tensorctl::cpu {

// `gradient` is that of the convolution's output. `out` has the filter's shape, which is not empty.
void FilterGradient(const ConvShape& shape, const Tensor& input, const Tensor& gradient, Tensor& out);

}  // namespace tensorctl::cpu
