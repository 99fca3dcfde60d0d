// Statistics along axes, for the layers and functions that normalize.
#pragma once

#include "lib/formats/builder/expression.h"

namespace tensorctl::keras {

inline constexpr double kKerasEpsilon = 1e-7;

// These keep their reduced axes.
struct Moments {
  Expr mean;
  Expr variance;
};

Moments MomentsOf(const Expr& x, const Ints& axes);
Expr Standardize(const Expr& x, const Ints& axes, double epsilon);
// A sum of squares below `least` counts as that.
Expr ScaleToUnitLength(const Expr& x, const Ints& axes, double least);
Expr ScaleToUnitRms(const Expr& x, const Ints& axes, double epsilon);

}  // namespace tensorctl::keras
