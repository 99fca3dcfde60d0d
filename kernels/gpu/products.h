// Matmuls and convolutions with a thread for each sum: slow, but there when the libraries have refused.
#pragma once

#include "kernels/gpu/images.h"

namespace tensorctl::gpu {

// `block` is the result's rows, columns and batch.
struct PlainGemm {
  int count;
  int depth;
  Block block;
  Strides strides[3];  // Of the three tensors.
  int first_step;      // Along the depth.
  int second_step;
  FloatArray first;
  FloatArray second;
  FloatArray out;

  TENSORCTL_PORTABLE void operator()(int i) const {
    const int a = block.Locate(i, strides[0]);
    const int b = block.Locate(i, strides[1]);
    float sum = 0;
    for (int k = 0; k < depth; ++k) sum += first[a + k * first_step] * second[b + k * second_step];
    out.Set(block.Locate(i, strides[2]), sum);
  }
};

// `first` is the filter, [filters, taps, depth], and `second` the image.
struct PlainConvolution {
  int count;
  Sliding window;
  int taps;
  int channels;
  int depth;  // The channels of a group.
  Divisor filters;
  Divisor group_filters;
  FloatArray first;
  FloatArray second;
  FloatArray out;

  TENSORCTL_PORTABLE void operator()(int i) const {
    int pixel = i;
    const int filter = filters.Split(pixel);
    const int channel = group_filters.Quotient(filter) * depth;
    float sum = 0;
    window.ForEachTap<false>(pixel, [&](int tap, int source) {
      for (int k = 0; k < depth; ++k)
        sum += first[(filter * taps + tap) * depth + k] * second[source * channels + channel + k];
    });
    out.Set(i, sum);
  }
};

}  // namespace tensorctl::gpu
