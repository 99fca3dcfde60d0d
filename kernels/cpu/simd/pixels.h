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
  int64_t lines;
  int line_taps;
  int stride;
  const float* weights;  // [lines, line_taps, channels]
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

// Winograd's F(4x4, 3x3). A patch is 6x6 pixels; transformed, it is 36 rows, `plane_stride` apart.
inline constexpr int kPatchSide = 6;
inline constexpr int kPatchPixels = kPatchSide * kPatchSide;
inline constexpr int kPatchOutputSide = 4;
void TransformPatch(const float* const* pixels, int64_t channels, float* planes, int64_t plane_stride);
// Writes the top left `height` by `width` pixels of the patch's output, in an image `image_width` wide.
void RestorePatch(const float* planes, int64_t plane_stride, int64_t channels, int height, int width,
                  int64_t image_width, const Destination& out);

}  // namespace tensorctl::cpu
