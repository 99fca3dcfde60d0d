// Exact convolutions of small integers, such as the quantized values of 8-bit graphs, on the float32 kernels.
#pragma once

#include <optional>

#include "kernels/common/window.h"
#include "lib/base/tensor.h"

namespace tensorctl::cpu {

// All three tensors are float64, and none is empty. Nothing if the sums could be too large.
std::optional<Tensor> ConvolveQuantized(const ConvShape& shape, const Tensor& input, const Tensor& filter);

}  // namespace tensorctl::cpu
