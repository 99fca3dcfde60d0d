// The innermost loops of a float32 GEMM that leaves out the zeros of its left operand, as ReLU makes about half of
// them. The other terms are added in the order of tiles.h, so with finite weights the sums are the same.
#pragma once

#include "kernels/cpu/simd/tiles.h"

namespace tensorctl::cpu {

// One row's sums for this many panels stay in registers, while this many steps of them stay in the first-level cache.
struct NonzeroShape {
  int64_t panels;
  int64_t steps;
};
NonzeroShape NonzeroShapeOfTarget();

// Each segment is cut into stretches of that many steps.
inline int64_t CountStretches(std::span<const Segment> segments, int64_t steps) {
  int64_t count = 0;
  for (const Segment& segment : segments) count += (segment.length + steps - 1) / steps;
  return count;
}

// Writes a mask for each stretch and row, in that order.
void FindNonzeros(std::span<const float* const> rows, std::span<const Segment> segments, uint64_t* masks);

struct NonzeroJob {
  std::span<const float* const> rows;
  std::span<const Segment> segments;
  const uint64_t* masks;
  const float* panels;   // At the first step. All are whole.
  int64_t panel_stride;  // Floats from one to the next.
  int64_t panel_count;
  Destination out;  // As a TileJob has these two.
  bool accumulate;
  const float* next;  // The panels of the next job, which are fetched ahead. They need not exist.
  float* room;        // For a row of each panel, for each row.
};

void MultiplyNonzeros(const NonzeroJob& job);

int64_t CountNonzeros(const float* values, int64_t count);
bool AreFinite(const float* values, int64_t count);

}  // namespace tensorctl::cpu
