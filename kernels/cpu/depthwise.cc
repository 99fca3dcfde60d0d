#include "kernels/cpu/depthwise.h"

#include <algorithm>

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/pixels.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {

DepthwiseRows::DepthwiseRows(const ConvShape& shape, const Filter& filter)
    : shape_(shape), weights_(filter.InOrder(shape.filters).Clone()), group_size_(shape.channels / shape.groups) {
  const WindowAxis& width = shape.width();
  const bool has_form = width.taps == 3 || (group_size_ == 1 && (width.taps == 5 || width.taps == 7));
  if (has_form && width.stride <= 2 && width.dilation == 1) line_taps_ = static_cast<int>(width.taps);
}

void DepthwiseRows::Run(const Band& input, int64_t first_row, int64_t end_row, int64_t channels,
                        const Destination& out) const {
  const auto [depth, height, width] = shape_.axes;
  thread_local std::vector<TapLine> lines;  // Rows of padding are left out.
  for (int64_t row = first_row; row < end_row; ++row) {
    const int64_t y = row % height.output;
    const int64_t z = row / height.output % depth.output;
    const int64_t first_plane = row / height.output / depth.output * depth.input;
    lines.clear();
    for (int64_t i = 0; i < depth.taps; ++i) {
      for (int64_t j = 0; j < height.taps; ++j) {
        if (!depth.Contains(depth.Source(z, i)) || !height.Contains(height.Source(y, j))) continue;
        const int64_t source = (first_plane + depth.Source(z, i)) * height.input + height.Source(y, j);
        for (int64_t k = 0; k < width.taps; k += line_taps_) {
          const int64_t tap = (i * height.taps + j) * width.taps + k;
          lines.push_back({input.data + (source - input.first_row) * width.input * input.pixel_stride,
                           weights_.data<float>() + tap * group_size_ * shape_.filters + out.first_column,
                           width.Source(0, k)});
        }
      }
    }
    DepthwiseRow({lines, line_taps_, width.stride, width.input, input.pixel_stride, width.output, channels, group_size_,
                  shape_.filters, out.At((row - first_row) * width.output, 0)});
  }
}

bool RunsDepthwise(const ConvShape& shape) {
  const int64_t size = shape.channels / shape.groups;
  const int64_t lanes = PanelShapeOfTarget().lanes;
  return shape.groups > 1 && (size == 1 || (shape.filters == shape.channels && size < lanes && lanes % size == 0));
}

Convolution PrepareDepthwiseConvolution(const ConvShape& shape, const Filter& filter) {
  return [shape, rows = DepthwiseRows(shape, filter)](const float* input, const Destination& out) {
    // With several filters per channel, repeating each channel leaves one filter for each.
    const int64_t repeats = shape.filters / shape.channels;
    const Scratch repeated(repeats > 1 ? MultiplyDims(shape.input_pixels(), shape.filters) : 0);
    if (repeats > 1) {
      ParallelFor(shape.input_pixels() * shape.channels, static_cast<double>(repeats), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) std::fill_n(repeated.data() + i * repeats, repeats, input[i]);
      });
      input = repeated.data();
    }
    const int64_t width = shape.width().output;
    const auto cost = static_cast<double>(width * shape.taps() * CeilDiv(shape.channels, shape.groups) *
                                          CeilDiv(shape.filters, kMostLanes));
    ParallelFor(shape.output_pixels() / width, cost, [&](int64_t begin, int64_t end) {
      rows.Run({input, 0, shape.filters}, begin, end, shape.filters, out.At(begin * width, 0));
    });
  };
}

}  // namespace tensorctl::cpu
