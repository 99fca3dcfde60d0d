#pragma once

#include <algorithm>
#include <cmath>

namespace tensorctl {

// A FakeQuant op's range, moved so that zero is one of its quantized values.
struct NudgedRange {
  float min = 0;
  float max = 0;
  float step = 0;
  float scale = 0;
  float zero = 0;

  NudgedRange(float given_min, float given_max, float lowest, float highest) {
    if (given_min == 0 && given_max == 0) return;
    step = (given_max - given_min) / (highest - lowest);
    scale = (highest - lowest) / (given_max - given_min);
    const float zero_point = std::round(std::clamp(lowest - given_min / step, lowest, highest));
    min = (lowest - zero_point) * step;
    max = (highest - zero_point) * step;
    zero = std::floor(-min * scale + 0.5F);
  }
};

}  // namespace tensorctl
