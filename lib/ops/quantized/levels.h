// The integers of a quantized dtype, and the real numbers that they stand for.
#pragma once

#include <algorithm>
#include <cmath>

#include "lib/base/dispatch.h"

namespace tensorctl {

struct Levels {
  double lowest;
  double highest;

  explicit Levels(DType dtype) {
    const double count = std::ldexp(1.0, 8 * static_cast<int>(SizeOf(dtype)));
    lowest = kSignedInts.contains(StorageType(dtype)) ? -count / 2 : 0;
    highest = lowest + count - 1;
  }

  double steps() const { return highest - lowest; }
  // NaN becomes the lowest level.
  int64_t Clamped(double level) const {
    return static_cast<int64_t>(level > lowest ? std::min(level, highest) : lowest);
  }
};

// TensorFlow's MIN_FIRST mode, which all the Quantized* ops use: the range is shifted to put zero on a level.
struct QuantizedRange {
  Levels levels;
  float min;
  float max;

  float step() const { return (max - min) / static_cast<float>(levels.steps()); }

  double UnclampedLevel(float value) const {
    if (min == max) return levels.lowest;
    const double scale = levels.steps() / (max - min);
    return std::round(value * scale) - std::round(min * scale) + levels.lowest;
  }
  int64_t Level(float value) const { return levels.Clamped(UnclampedLevel(value)); }

  float Value(double level) const {
    const double exact_step = (max - min) / levels.steps();
    const auto rounded_step = static_cast<float>(exact_step);
    if (rounded_step == 0) return min;
    return static_cast<float>(std::round(min / rounded_step) * rounded_step + (level - levels.lowest) * exact_step);
  }
};

}  // namespace tensorctl
