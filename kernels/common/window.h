// The geometry of a window that slides over up to three axes, as in convolution and pooling.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "lib/base/shape.h"

namespace tensorctl {

// Tap t of output position o reads input position o * stride + t * dilation - pad_before.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;

  int64_t Source(int64_t position, int64_t tap) const { return position * stride + tap * dilation - pad_before; }
  bool Contains(int64_t source) const { return 0 <= source && source < input; }
  // The taps in [FirstTap, EndTap) fall inside the input.
  int64_t FirstTap(int64_t position) const { return std::max<int64_t>(CeilDiv(-Source(position, 0), dilation), 0); }
  int64_t EndTap(int64_t position) const { return std::min(CeilDiv(input - Source(position, 0), dilation), taps); }
  // From the first position that is read, padding included, to the last.
  int64_t reach() const { return (output - 1) * stride + (taps - 1) * dilation + 1; }
};

// Tensors are [batch, depth, height, width, channels]. With fewer axes the leading ones are 1 long.
struct Window {
  int64_t batch = 1;
  std::array<WindowAxis, 3> axes;
  int64_t channels = 1;  // Of the input.

  const WindowAxis& depth() const { return axes[0]; }
  const WindowAxis& height() const { return axes[1]; }
  const WindowAxis& width() const { return axes[2]; }
  int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  int64_t input_pixels() const { return batch * axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_pixels() const { return batch * axes[0].output * axes[1].output * axes[2].output; }

  // Calls visit(tap, input pixel), in order, for each tap of an output pixel that falls inside the input.
  template <class Visit>
  void ForEachTap(int64_t pixel, const Visit& visit) const {
    const int64_t x = pixel % width().output;
    const int64_t y = pixel / width().output % height().output;
    const int64_t plane = pixel / width().output / height().output;
    const int64_t z = plane % depth().output;
    const int64_t first_x = width().FirstTap(x);
    const int64_t end_x = width().EndTap(x);
    for (int64_t i = depth().FirstTap(z), end_z = depth().EndTap(z); i < end_z; ++i) {
      const int64_t source_plane = plane / depth().output * depth().input + depth().Source(z, i);
      for (int64_t j = height().FirstTap(y), end_y = height().EndTap(y); j < end_y; ++j) {
        const int64_t row = (source_plane * height().input + height().Source(y, j)) * width().input;
        for (int64_t k = first_x; k < end_x; ++k)
          visit((i * height().taps + j) * width().taps + k, row + width().Source(x, k));
      }
    }
  }
};

// The filter is [taps..., channels / groups, filters]. Each group of input channels has its share of the filters.
struct ConvShape : Window {
  int64_t filters = 1;
  int64_t groups = 1;

  double flops() const {
    const int64_t terms = taps() * (channels / groups);
    return 2.0 * static_cast<double>(output_pixels()) * static_cast<double>(terms * filters);
  }
};

}  // namespace tensorctl
