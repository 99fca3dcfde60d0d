// Each channel is convolved with its own taps, so the vectors run along the channels.
#include <algorithm>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/pixels.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

class Depthwise {
 public:
  Depthwise(const ConvShape& shape, const Filter& filter)
      : shape_(shape), weights_(filter.tensor.Clone()), zeros_(Tensor::Zeros(DType::kFloat32, {shape.filters})) {
    const WindowAxis& width = shape.width();
    if ((width.taps == 3 || width.taps == 5) && width.stride <= 2 && width.dilation == 1) {
      line_taps_ = static_cast<int>(width.taps);
      stride_ = static_cast<int>(width.stride);
    }
  }

  void operator()(const float* input, const Destination& out) const {
    // With several filters per channel, repeating each channel leaves one filter for each.
    const int64_t repeats = shape_.filters / shape_.channels;
    const Scratch repeated(repeats > 1 ? MultiplyDims(shape_.input_pixels(), shape_.filters) : 0);
    if (repeats > 1) {
      for (int64_t i = 0; i < shape_.input_pixels() * shape_.channels; ++i)
        std::fill_n(repeated.data() + i * repeats, repeats, input[i]);
      input = repeated.data();
    }
    const int64_t width = shape_.width().output;
    const auto cost = static_cast<double>(width * shape_.taps() * CeilDiv(shape_.filters, kMostLanes));
    ParallelFor(shape_.output_pixels() / width, cost, [&](int64_t begin, int64_t end) {
      std::vector<const float*> sources(shape_.taps() / line_taps_ * SourcesPerLine(line_taps_, stride_));
      for (int64_t row = begin; row < end; ++row) RunRow(row, input, out.At(row * width, 0), sources);
    });
  }

 private:
  void RunRow(int64_t row, const float* input, const Destination& out, std::vector<const float*>& sources) const {
    const WindowAxis& width = shape_.width();
    const int64_t channels = shape_.filters;
    const int64_t plane = row / shape_.height().output;
    const int64_t row_y = row % shape_.height().output;
    const int64_t row_z = plane % shape_.depth().output;
    const int64_t first_plane = plane / shape_.depth().output * shape_.depth().input;
    const int count = SourcesPerLine(line_taps_, stride_);
    const int64_t step = line_taps_ == 1 ? width.stride : 1;
    const float* zeros = zeros_.data<float>();
    for (int64_t x = 0; x < width.output; x += kDepthwisePixels) {
      const float** source = sources.data();
      for (int64_t i = 0; i < shape_.depth().taps; ++i) {
        for (int64_t j = 0; j < shape_.height().taps; ++j) {
          const int64_t z = shape_.depth().Source(row_z, i);
          const int64_t y = shape_.height().Source(row_y, j);
          const uint64_t limit = shape_.depth().Contains(z) && shape_.height().Contains(y) ? width.input : 0;
          const int64_t line = ((first_plane + z) * shape_.height().input + y) * width.input;
          for (int64_t k = 0; k < width.taps; k += line_taps_) {
            for (int64_t s = 0, at = width.Source(x, k); s < count; ++s, at += step) {
              *source++ = static_cast<uint64_t>(at) < limit ? input + (line + at) * channels : zeros;
            }
          }
        }
      }
      DepthwisePixels({sources.data(), shape_.taps() / line_taps_, line_taps_, stride_, weights_.data<float>(),
                       channels, std::min<int64_t>(kDepthwisePixels, width.output - x), out.At(x, 0)});
    }
  }

  ConvShape shape_;
  Tensor weights_;
  Tensor zeros_;
  int line_taps_ = 1;
  int stride_ = 1;
};

}  // namespace

Convolution PrepareDepthwiseConvolution(const ConvShape& shape, const Filter& filter) {
  return Depthwise(shape, filter);
}

}  // namespace tensorctl::cpu
