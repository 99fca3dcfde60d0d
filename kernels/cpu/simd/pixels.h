// float32 loops that run along the channels of a few pixels, on the calling thread.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/epilogue.h"

namespace tensorctl::cpu {

// The taps of one input row that lie side by side.
struct TapLine {
  const float* row;
  const float* weights;  // Of its first tap.
  int64_t first_source;  // The pixel that this tap reads for the first output. It may be padding.
};

// One row of results. Lines have 3, 5 or 7 taps with a stride of 1 or 2, or else 1 tap, which can spell any window.
struct DepthwiseJob {
  std::span<const TapLine> lines;
  int line_taps;
  int64_t stride;
  int64_t input_width;
  int64_t pixel_stride;  // Of the input.
  int64_t output_width;
  int64_t channels;
  // Weights are [taps][group_size][filters]. Each channel reads all those of its group, whose size divides a vector's.
  int64_t group_size;
  int64_t filters;
  Destination out;
};
void DepthwiseRow(const DepthwiseJob& job);

// Sends sums that lie one pixel after the other through `out`'s epilogue.
void FinishPixels(const float* sums, int64_t pixels, int64_t channels, const Destination& out);

// There is at least one source.
void MaxOfPixels(std::span<const float* const> sources, int64_t channels, float* out);
// The sum times `factor`, through the epilogue if `out` has one.
void SumOfPixels(std::span<const float* const> sources, int64_t channels, float factor, const Destination& out);
// The sum, times `factor`, of `pixels` pixels that lie `stride` floats apart.
void SumOfLine(const float* first, int64_t stride, int64_t pixels, int64_t channels, float factor, float* out);

}  // namespace tensorctl::cpu
