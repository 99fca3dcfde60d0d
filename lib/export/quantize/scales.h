// Choosing scales and zero points for bytes.
#pragma once

#include <span>

#include "lib/export/quantize/quantize.h"

namespace tensorctl::exporter {

// Covers the range and 0, which it has exactly.
Quantization AsymmetricQuantization(Range range, DType dtype);

// With zero points of 0, and a scale for each index of `axis`, or one if that is -1. Weights that lie on a grid
// already, as quantization-aware training leaves them, keep their values. No scale is below its entry of `least`, if it
// has any.
Quantization SymmetricQuantization(const Tensor& weights, int axis, std::span<const float> least = {});

}  // namespace tensorctl::exporter
