// Each channel is convolved with its own taps, so the vectors run along the channels.
#pragma once

#include "kernels/cpu/convolution.h"

namespace tensorctl::cpu {

// Some consecutive rows of an image, which are numbered over its batch, depth and height.
struct Band {
  const float* data;
  int64_t first_row;
  int64_t pixel_stride;
};

// A convolution with as many filters as channels, in groups that fit a vector, a part at a time and on the calling
// thread.
class DepthwiseRows {
 public:
  DepthwiseRows(const ConvShape& shape, const Filter& filter);

  // For `channels` channels from out.first_column on, which is also where `input` starts. `out` is at `first_row`.
  void Run(const Band& input, int64_t first_row, int64_t end_row, int64_t channels, const Destination& out) const;

 private:
  ConvShape shape_;
  Tensor weights_;
  int64_t group_size_;
  int line_taps_ = 1;
};

}  // namespace tensorctl::cpu
