// float32 loops that run along the channels of a few pixels, on the calling thread. Pixels come as
// pointers, so that padding is a pointer to zeros and no loop tests bounds.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/epilogue.h"

namespace tensorctl::cpu {

// Neighbouring outputs that share their loads. It divides the widths that follow from 224.
inline constexpr int kDepthwisePixels = 7;

// Taps come in lines of `line_taps` neighbours, each line with SourcesPerLine() pointers. The forms are
// 3 or 5 taps with stride 1 or 2, and 1 tap with stride 1, which can spell any window.
struct DepthwiseJob {
  const float* const* sources;
  const float* const* weights;  // Of each line's first tap.
  int64_t lines;
  int line_taps;
  int stride;
  int64_t tap_stride;
  int64_t channels;
  int64_t pixels;  // Up to kDepthwisePixels.
  Destination out;
};
constexpr int SourcesPerLine(int line_taps, int stride) { return (kDepthwisePixels - 1) * stride + line_taps; }
void DepthwisePixels(const DepthwiseJob& job);

// There is at least one source.
void MaxOfPixels(std::span<const float* const> sources, int64_t channels, float* out);
// The sum times `factor`, through the epilogue if `out` has one.
void SumOfPixels(std::span<const float* const> sources, int64_t channels, float factor, const Destination& out);
// The sum, times `factor`, of `pixels` pixels that lie `stride` floats apart.
void SumOfLine(const float* first, int64_t stride, int64_t pixels, int64_t channels, float factor, float* out);

}  // namespace tensorctl::cpu
