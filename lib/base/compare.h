// How far apart two tensors are.
#pragma once

#include <string>

#include "lib/base/tensor.h"

namespace tensorctl {

// Floats agree if |actual - expected| <= absolute + relative * |expected|, or both are NaN. Strings must be equal.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  double steps = 0;  // By which integers may differ.
};

struct Comparison {
  struct Worst {
    double error = 0;
    int64_t index = -1;  // In row-major order; -1 if no element has any error.
  };

  bool same = true;
  std::string description;  // Of the difference, if there is one.
  int64_t differing = 0;    // Elements outside the tolerance.
  Worst absolute;
  Worst relative;
  int64_t both_nan = 0;  // Elements that agree only in being no number.
};

// "3 elements are NaN on both sides"
std::string BothNanText(const Comparison& comparison);

// Compares shapes and values. Numbers may have different dtypes.
Comparison Compare(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

}  // namespace tensorctl
