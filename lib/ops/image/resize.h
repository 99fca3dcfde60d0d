// What resizing shares with the ops that have it built in. Images are [batch, height, width, channels].
#pragma once

#include "lib/ops/core/context.h"

namespace tensorctl {

// How an output pixel's position maps to the input.
enum class PixelGrid { kTopLeft, kAlignedCorners, kHalfPixelCenters };

// A position between two pixels of an axis.
struct Between {
  int64_t lower;
  int64_t upper;
  float fraction;
};

template <class T>
void Interpolate(const T* a, const T* b, float fraction, int64_t count, float* __restrict out) {
  for (int64_t i = 0; i < count; ++i) {
    out[i] = static_cast<float>(a[i]) + (static_cast<float>(b[i]) - static_cast<float>(a[i])) * fraction;
  }
}

// The shape of input 0 once it has the height and width that input `size_input` holds.
Shape ResizedShape(const InferContext& c, int size_input);

// `out` is float32, and gives the new size.
void ResizeBilinear(const Tensor& images, PixelGrid grid, Tensor& out);

}  // namespace tensorctl
