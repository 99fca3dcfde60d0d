// When a GEMM gains from leaving out the zeros of its left operand.
#pragma once

#include "kernels/cpu/simd/tiles.h"

namespace tensorctl::cpu {

// The share of nonzero values below which simd/nonzeros.h is faster than simd/tiles.h. It is 0 or less where it never
// is.
double BreakEvenDensity(int64_t rows, std::span<const Segment> segments, int64_t columns);

// The share of nonzero values in these rows.
double DensityOf(std::span<const float* const> rows, std::span<const Segment> segments);

}  // namespace tensorctl::cpu
