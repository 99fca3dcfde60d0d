// CUDA's sinf reduces a large argument in an array, which would give every kernel that can call it local memory.
#pragma once

#include "kernels/gpu/portable.h"

namespace tensorctl::gpu {

// x / pi, less an even number. A float times 28 bits of 1 / pi is exact in a double, and so is its remainder.
TENSORCTL_PORTABLE inline double HalfTurns(float x) {
  const auto part = [x](double bits) { return x * bits - 2 * rint(x * bits / 2); };
  return part(0x517cc1bp-28) + part(0x727220ap-56) + part(0x94fe13ap-84) + part(0xbe8fa9ap-112) + part(0x6ee06dbp-140) +
         part(0x14acc9ep-168) + part(0x21c820fp-196);
}

// sin(x + quarters * pi / 2)
TENSORCTL_PORTABLE inline float Sine(float x, int quarters) {
  if (!(fabsf(x) < INFINITY)) return NAN;
  if (x == 0 && quarters == 0) return x;
  const double turns = HalfTurns(x);
  const double nearest = rint(2 * turns);
  const auto a = static_cast<float>((turns - nearest / 2) * 3.141592653589793);
  const int quadrant = (static_cast<int>(nearest) + quarters) & 3;
  // Taylor's series, within an eighth of a turn.
  const float s = a * a;
  const float value =
      quadrant % 2 == 0
          ? a + a * s * (-1.0F / 6 + s * (1.0F / 120 + s * (-1.0F / 5040 + s * (1.0F / 362880))))
          : 1 + s * (-0.5F + s * (1.0F / 24 + s * (-1.0F / 720 + s * (1.0F / 40320 + s * (-1.0F / 3628800)))));
  return quadrant < 2 ? value : -value;
}

}  // namespace tensorctl::gpu
