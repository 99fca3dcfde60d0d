// Kernels over images of floats, [batch, depth, height, width, channels]. A call computes kWidth
// neighbouring channels of one pixel, so that neighbouring threads read neighbouring memory.
#pragma once

#include <cfloat>

#include "kernels/gpu/elementwise.h"

namespace tensorctl::gpu {

// Tap t of output position o reads input position o * stride + t * dilation - pad_before.
struct SlidingAxis {
  Divisor input;
  Divisor output;
  Divisor stride;
  int taps;
  int dilation;
  int pad_before;

  // The input position that a tap of this output position reads, or -1.
  TENSORCTL_PORTABLE int Source(int position, int tap) const {
    const int source = position * stride.value() + tap * dilation - pad_before;
    return source >= 0 && source < input.value() ? source : -1;
  }
  // The output position whose tap reads this input position, or -1.
  TENSORCTL_PORTABLE int Reader(int source, int tap) const {
    int position = source + pad_before - tap * dilation;
    return position >= 0 && stride.Split(position) == 0 && position < output.value() ? position : -1;
  }
};

struct Sliding {
  SlidingAxis axes[3];

  // Calls visit(tap, input pixel) for each tap of an output pixel that falls inside the input.
  // Backwards, it calls visit(tap, output pixel) for each tap that reads an input pixel.
  template <bool kBackwards, class Visit>
  TENSORCTL_PORTABLE void ForEachTap(int pixel, const Visit& visit) const {
    int at[3];
    for (int k = 2; k >= 0; --k) at[k] = (kBackwards ? axes[k].input : axes[k].output).Split(pixel);
    const auto step = [&](int k, int tap, int outer) {
      const int position = kBackwards ? axes[k].Reader(at[k], tap) : axes[k].Source(at[k], tap);
      return position < 0 ? -1 : outer * (kBackwards ? axes[k].output : axes[k].input).value() + position;
    };
    for (int z = 0; z < axes[0].taps; ++z) {
      const int plane = step(0, z, pixel);
      for (int y = 0; plane >= 0 && y < axes[1].taps; ++y) {
        const int row = step(1, y, plane);
        for (int x = 0; row >= 0 && x < axes[2].taps; ++x) {
          if (const int other = step(2, x, row); other >= 0) visit((z * axes[1].taps + y) * axes[2].taps + x, other);
        }
      }
    }
  }
};

// The filter is [taps, filters], and each input channel has `multiplier` of them. That is 1 unless kWidth is.
template <int kWidth>
struct Depthwise {
  int count;
  Sliding window;
  int channels;
  Divisor filters;
  Divisor multiplier;
  FloatArray in;
  FloatArray filter;
  Epilogue epilogue;

  TENSORCTL_PORTABLE void operator()(int i) const {
    int pixel = i * kWidth;
    const int column = filters.Split(pixel);
    const int channel = multiplier.Quotient(column);
    Floats<kWidth> sum = {};
    window.ForEachTap<false>(pixel, [&](int tap, int source) {
      const auto x = in.Load<kWidth>(source * channels + channel);
      const auto weight = filter.Load<kWidth>(tap * filters.value() + column);
      for (int j = 0; j < kWidth; ++j) sum.lane[j] += x.lane[j] * weight.lane[j];
    });
    epilogue.Write(sum, i * kWidth, column);
  }
};

// The second half of a transposed convolution. `patches` is [output pixels, taps, channels]: what each
// pixel adds to its window. Every input pixel sums its own shares, so no two threads write to one place.
template <int kWidth>
struct SumPatches {
  int count;
  Sliding window;
  int taps;
  Divisor channels;
  FloatArray patches;
  Epilogue epilogue;

  TENSORCTL_PORTABLE void operator()(int i) const {
    int pixel = i * kWidth;
    const int channel = channels.Split(pixel);
    Floats<kWidth> sum = {};
    window.ForEachTap<true>(pixel, [&](int tap, int reader) {
      const auto share = patches.Load<kWidth>((reader * taps + tap) * channels.value() + channel);
      for (int j = 0; j < kWidth; ++j) sum.lane[j] += share.lane[j];
    });
    epilogue.Write(sum, i * kWidth, channel);
  }
};

// The maximum or the mean of a window. Padding does not count, and the mean of nothing is zero.
template <int kWidth>
struct Pool {
  int count;
  Sliding window;
  Divisor channels;
  bool is_max;
  FloatArray in;
  FloatArray out;

  TENSORCTL_PORTABLE void operator()(int i) const {
    int pixel = i * kWidth;
    const int channel = channels.Split(pixel);
    auto result = Floats<kWidth>::Splat(is_max ? -FLT_MAX : 0);
    int seen = 0;
    window.ForEachTap<false>(pixel, [&](int /*tap*/, int source) {
      const auto x = in.Load<kWidth>(source * channels.value() + channel);
      for (int j = 0; j < kWidth; ++j) {
        float& value = result.lane[j];
        value = seen == 0 ? x.lane[j] : is_max ? Larger(value, x.lane[j]) : value + x.lane[j];
      }
      ++seen;
    });
    for (int j = 0; j < kWidth && !is_max && seen > 1; ++j) result.lane[j] /= static_cast<float>(seen);
    out.Store(i * kWidth, result);
  }
};

// Where an output row or column lies in the input. The host works these out, so they round as the CPU's do.
struct Sample {
  int lower;
  int upper;
  float fraction;
};

struct Resize {
  int count;
  Divisor height;
  Divisor width;
  Divisor channels;
  int input_height;
  int input_width;
  bool blends;  // Otherwise it takes the lower neighbour.
  const Sample* rows;
  const Sample* columns;
  FloatArray in;
  FloatArray out;

  TENSORCTL_PORTABLE void operator()(int i) const {
    int image = i;
    const int channel = channels.Split(image);
    const Sample x = columns[width.Split(image)];
    const Sample y = rows[height.Split(image)];
    const auto along = [&](int row) {
      const int pixels = (image * input_height + row) * input_width * channels.value() + channel;
      const float left = in[pixels + x.lower * channels.value()];
      return blends ? left + (in[pixels + x.upper * channels.value()] - left) * x.fraction : left;
    };
    const float top = along(y.lower);
    out.Set(i, blends ? top + (along(y.upper) - top) * y.fraction : top);
  }
};

}  // namespace tensorctl::gpu
