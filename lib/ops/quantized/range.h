// The integers of a quantized dtype, and the real numbers that they stand for.
#pragma once

#include <algorithm>
#include <cmath>

#include "lib/base/dispatch.h"

namespace tensorctl {

struct QuantizedLimits {
  double lowest;
  double highest;

  explicit QuantizedLimits(DType dtype) {
    const double count = std::ldexp(1.0, 8 * static_cast<int>(SizeOf(dtype)));
    lowest = kSignedInts.contains(StorageType(dtype)) ? -count / 2 : 0;
    highest = lowest + count - 1;
  }

  double steps() const { return highest - lowest; }
  // NaN becomes the lowest value.
  int64_t Clamped(double quantized) const {
    return static_cast<int64_t>(quantized > lowest ? std::min(quantized, highest) : lowest);
  }
};

// TensorFlow's MIN_FIRST mode, which all the Quantized* ops use: the range is shifted to make zero a quantized value.
struct QuantizedRange {
  QuantizedLimits limits;
  float min;
  float max;

  float step() const { return (max - min) / static_cast<float>(limits.steps()); }

  double QuantizeUnclamped(float value) const {
    if (min == max) return limits.lowest;
    const double scale = limits.steps() / (max - min);
    return std::round(value * scale) - std::round(min * scale) + limits.lowest;
  }
  int64_t Quantize(float value) const { return limits.Clamped(QuantizeUnclamped(value)); }

  float Dequantize(double quantized) const {
    const double exact_step = (max - min) / limits.steps();
    const auto rounded_step = static_cast<float>(exact_step);
    if (rounded_step == 0) return min;
    return static_cast<float>(std::round(min / rounded_step) * rounded_step + (quantized - limits.lowest) * exact_step);
  }
};

}  // namespace tensorctl
