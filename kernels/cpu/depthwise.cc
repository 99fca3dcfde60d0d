#include "kernels/cpu/depthwise.h"

#include <algorithm>

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/pixels.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {

DepthwiseRows::DepthwiseRows(const ConvShape& shape, const Filter& filter)
    : shape_(shape), weights_(filter.tensor.Clone()), zeros_(Tensor::Zeros(DType::kFloat32, {shape.filters})) {
  const WindowAxis& width = shape.width();
  if ((width.taps == 3 || width.taps == 5) && width.stride <= 2 && width.dilation == 1) {
    line_taps_ = static_cast<int>(width.taps);
    stride_ = static_cast<int>(width.stride);
  }
}

void DepthwiseRows::Run(const Band& input, int64_t first_row, int64_t end_row, int64_t channels,
                        const Destination& out) const {
  const auto [depth, height, width] = shape_.axes;
  const int count = SourcesPerLine(line_taps_, stride_);
  const int64_t step = line_taps_ == 1 ? width.stride : 1;
  const float* zeros = zeros_.data<float>();
  // A line is the taps of one input row that lie side by side. Rows of padding are left out.
  struct Line {
    const float* row;
    int64_t first_source;
  };
  std::vector<Line> lines(shape_.taps() / line_taps_);
  std::vector<const float*> weights(lines.size());
  std::vector<const float*> sources(lines.size() * count);
  DepthwiseJob job{sources.data(), weights.data(), 0, line_taps_, stride_, shape_.filters, channels};
  for (int64_t row = first_row; row < end_row; ++row) {
    const int64_t y = row % height.output;
    const int64_t z = row / height.output % depth.output;
    const int64_t first_plane = row / height.output / depth.output * depth.input;
    job.lines = 0;
    for (int64_t i = 0; i < depth.taps; ++i) {
      for (int64_t j = 0; j < height.taps; ++j) {
        if (!depth.Contains(depth.Source(z, i)) || !height.Contains(height.Source(y, j))) continue;
        const int64_t source = (first_plane + depth.Source(z, i)) * height.input + height.Source(y, j);
        for (int64_t k = 0; k < width.taps; k += line_taps_, ++job.lines) {
          const int64_t tap = (i * height.taps + j) * width.taps + k;
          lines[job.lines] = {input.data + (source - input.first_row) * width.input * input.pixel_stride,
                              width.Source(0, k)};
          weights[job.lines] = weights_.data<float>() + tap * shape_.filters + out.first_column;
        }
      }
    }
    const Destination results = out.At((row - first_row) * width.output, 0);
    for (int64_t x = 0; x < width.output; x += kDepthwisePixels) {
      const float** source = sources.data();
      for (const Line& line : std::span(lines).first(job.lines)) {
        for (int64_t s = 0, at = line.first_source + x * width.stride; s < count; ++s, at += step)
          *source++ = static_cast<uint64_t>(at) < static_cast<uint64_t>(width.input)
                          ? line.row + at * input.pixel_stride
                          : zeros;
      }
      job.pixels = std::min<int64_t>(kDepthwisePixels, width.output - x);
      job.out = results.At(x, 0);
      DepthwisePixels(job);
    }
  }
}

Convolution PrepareDepthwiseConvolution(const ConvShape& shape, const Filter& filter) {
  return [shape, rows = DepthwiseRows(shape, filter)](const float* input, const Destination& out) {
    // With several filters per channel, repeating each channel leaves one filter for each.
    const int64_t repeats = shape.filters / shape.channels;
    const Scratch repeated(repeats > 1 ? MultiplyDims(shape.input_pixels(), shape.filters) : 0);
    if (repeats > 1) {
      for (int64_t i = 0; i < shape.input_pixels() * shape.channels; ++i)
        std::fill_n(repeated.data() + i * repeats, repeats, input[i]);
      input = repeated.data();
    }
    const int64_t width = shape.width().output;
    const auto cost = static_cast<double>(width * shape.taps() * CeilDiv(shape.filters, kMostLanes));
    ParallelFor(shape.output_pixels() / width, cost, [&](int64_t begin, int64_t end) {
      rows.Run({input, 0, shape.filters}, begin, end, shape.filters, out.At(begin * width, 0));
    });
  };
}

}  // namespace tensorctl::cpu
