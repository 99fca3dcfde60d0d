// A filter is already the right operand of a product, [taps * channels, filters], whose rows are the
// output's pixels. Once the input is padded, every tap lies at a fixed offset from a pixel's first.
#include "kernels/cpu/convolution.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/product.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/pixels.h"
#include "lib/base/dispatch.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

bool NeedsPadding(const Window& window) {
  return std::ranges::any_of(window.axes,
                             [](const WindowAxis& axis) { return axis.pad_before > 0 || axis.reach() > axis.input; });
}

// The copy is reach() long on each axis.
void CopyPadded(const Window& window, const float* input, float* padded) {
  const WindowAxis& width = window.width();
  const int64_t line = width.reach() * window.channels;
  const int64_t before = std::min(width.pad_before * window.channels, line);
  const int64_t inside = std::min(width.input * window.channels, line - before);
  ParallelFor(window.batch * window.depth().reach() * window.height().reach(), static_cast<double>(line) / 2,
              [&](int64_t begin, int64_t end) {
                for (int64_t row = begin; row < end; ++row) {
                  const int64_t plane = row / window.height().reach();
                  const int64_t y = row % window.height().reach() - window.height().pad_before;
                  const int64_t z = plane % window.depth().reach() - window.depth().pad_before;
                  float* to = padded + row * line;
                  if (window.depth().Contains(z) && window.height().Contains(y)) {
                    const int64_t source =
                        (plane / window.depth().reach() * window.depth().input + z) * window.height().input + y;
                    to = std::copy_n(input + source * width.input * window.channels, inside,
                                     std::fill_n(to, before, 0.0F));
                  }
                  std::fill(to, padded + (row + 1) * line, 0.0F);
                }
              });
}

// `strides` are those of the image that is read, by batch, depth, height and width.
std::vector<Segment> SegmentsOfTaps(const ConvShape& shape, const std::array<int64_t, 4>& strides) {
  std::vector<Segment> segments;
  const int64_t length = shape.channels / shape.groups;
  for (int64_t tap = 0; tap < shape.taps(); ++tap) {
    int64_t offset = 0;
    for (int64_t axis = 2, rest = tap; axis >= 0; rest /= shape.axes[axis--].taps) {
      offset += rest % shape.axes[axis].taps * shape.axes[axis].dilation * strides[axis + 1];
    }
    if (!segments.empty() && segments.back().offset + segments.back().length == offset) {
      segments.back().length += length;
    } else {
      segments.push_back({offset, length});
    }
  }
  return segments;
}

// For each input position along an axis, the pairs of output position and tap that read it.
std::vector<std::vector<std::pair<int64_t, int64_t>>> ReadersOf(const WindowAxis& axis) {
  std::vector<std::vector<std::pair<int64_t, int64_t>>> readers(axis.input);
  for (int64_t position = 0; position < axis.output; ++position) {
    for (int64_t tap = axis.FirstTap(position); tap < axis.EndTap(position); ++tap) {
      readers[axis.Source(position, tap)].emplace_back(position, tap);
    }
  }
  return readers;
}

// Calls visit(input index, filter index, output index, count) for each run of filters that one input value meets.
void ForEachTerm(const ConvShape& shape, int64_t pixel, FunctionRef<void(int64_t, int64_t, int64_t, int64_t)> visit) {
  const int64_t channels = shape.channels / shape.groups;
  const int64_t filters = shape.filters / shape.groups;
  shape.ForEachTap(pixel, [&](int64_t tap, int64_t source) {
    for (int64_t c = 0; c < shape.channels; ++c) {
      const int64_t first = c / channels * filters;
      visit(source * shape.channels + c, (tap * channels + c % channels) * shape.filters + first,
            pixel * shape.filters + first, filters);
    }
  });
}

// Whether each position of the input is read by exactly one tap of one output position.
bool Tiles(const WindowAxis& axis) {
  return axis.taps == axis.stride && axis.dilation == 1 && axis.pad_before == 0 && axis.reach() == axis.input;
}

// No two terms land on one result, so each tap's product goes straight to its pixels.
Convolution PrepareUpsampling(const ConvShape& shape, const Filter& filter) {
  const WindowAxis& width = shape.width();
  const Segment whole{0, shape.filters};
  const ProductPlan product(RowLayout::Strided(width.output, shape.filters), {&whole, 1}, shape.channels, 1);
  const MatrixView all{filter.tensor.bytes(), shape.filters, shape.taps() * shape.channels, 1, shape.filters};
  std::vector<std::shared_ptr<const Weights>> weights(shape.taps());
  for (int64_t tap = 0; tap < shape.taps(); ++tap) {
    weights[tap] = WeightsIn(filter, all.Block(0, all.depth, tap * shape.channels, shape.channels));
    weights[tap]->Panels(true);
  }
  return [=](const float* input, const Destination& out) {
    const int64_t lines = shape.output_pixels() / width.output;
    ParallelFor(lines, shape.flops() / static_cast<double>(32 * lines), [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        shape.ForEachTap(line * width.output, [&](int64_t tap, int64_t pixel) {
          Destination spaced = out.At(pixel, 0);
          spaced.row_stride *= width.stride;
          product.Run(input + line * width.output * shape.filters, *weights[tap], spaced);
        });
      }
    });
  };
}

constexpr DTypeSet kPlainConvTypes = kFloats | kIndexTypes;

}  // namespace

std::shared_ptr<const Weights> WeightsIn(const Filter& filter, const MatrixView& matrix) {
  const std::string name = fmt::format("panels {} {} {} {}", matrix.data - filter.tensor.bytes(), matrix.depth,
                                       matrix.columns, matrix.column_stride);
  return filter.Derived<Weights>(name, [&] { return std::make_shared<Weights>(filter.tensor, matrix); });
}

Convolution PrepareDirectConvolution(const ConvShape& shape, const Filter& filter) {
  const bool pads = NeedsPadding(shape);
  std::array<int64_t, 4> strides{0, 0, 0, shape.channels};
  RowLayout rows{{shape.batch}};
  for (int axis = 2; axis >= 0; --axis) {
    strides[axis] = MultiplyDims(strides[axis + 1], pads ? shape.axes[axis].reach() : shape.axes[axis].input);
    rows.counts[axis + 1] = shape.axes[axis].output;
    rows.strides[axis + 1] = shape.axes[axis].stride * strides[axis + 1];
  }
  rows.strides[0] = strides[0];
  const int64_t channels = shape.channels / shape.groups;
  const int64_t filters = shape.filters / shape.groups;
  const MatrixView whole{filter.tensor.bytes(), shape.taps() * channels, shape.filters, shape.filters, 1};
  std::vector<std::shared_ptr<const Weights>> weights(shape.groups);
  for (int64_t g = 0; g < shape.groups; ++g)
    weights[g] = WeightsIn(filter, whole.Block(0, whole.depth, g * filters, filters));
  const ProductPlan product(rows, SegmentsOfTaps(shape, strides), filters,
                            shape.groups < 2 * ThreadCount() ? ThreadCount() : 1);
  return [=, padded_floats = pads ? MultiplyDims(shape.batch, strides[0]) : 0](const float* input,
                                                                               const Destination& out) {
    const Scratch padded(padded_floats);
    if (pads) CopyPadded(shape, input, padded.data());
    ParallelFor(shape.groups, shape.flops() / static_cast<double>(16 * shape.groups), [&](int64_t begin, int64_t end) {
      for (int64_t g = begin; g < end; ++g)
        product.Run((pads ? padded.data() : input) + g * channels, *weights[g], out.At(0, g * filters));
    });
  };
}

Convolution PrepareConvolution(const ConvShape& shape, const Filter& filter) {
  if (shape.groups > 1 && shape.groups == shape.channels) return PrepareDepthwiseConvolution(shape, filter);
  return WinogradPays(shape) ? PrepareWinogradConvolution(shape, filter) : PrepareDirectConvolution(shape, filter);
}

// One product gives what each pixel adds through each tap. Each result then sums the terms that land on it.
Convolution PrepareTransposedConvolution(const ConvShape& shape, const Filter& filter) {
  if (std::ranges::all_of(shape.axes, Tiles) && shape.width().output >= kTileRows)
    return PrepareUpsampling(shape, filter);
  const int64_t columns = shape.taps() * shape.channels;
  const Segment whole{0, shape.filters};
  const ProductPlan product(RowLayout::Strided(shape.output_pixels(), shape.filters), {&whole, 1}, columns,
                            ThreadCount());
  const auto weights = WeightsIn(filter, {filter.tensor.bytes(), shape.filters, columns, 1, shape.filters});
  const std::array readers = {ReadersOf(shape.depth()), ReadersOf(shape.height()), ReadersOf(shape.width())};
  return [=](const float* input, const Destination& out) {
    const Scratch terms(MultiplyDims(shape.output_pixels(), columns));
    product.Run(input, *weights, {terms.data(), columns});
    const int64_t width = shape.width().input;
    ParallelFor(shape.input_pixels() / width, static_cast<double>(width * (20 + shape.channels)),
                [&](int64_t begin, int64_t end) {
                  std::vector<const float*> sources;
                  for (int64_t row = begin; row < end; ++row) {
                    const int64_t plane = row / shape.height().input;
                    for (int64_t x = 0; x < width; ++x) {
                      sources.clear();
                      for (const auto& [z, z_tap] : readers[0][plane % shape.depth().input]) {
                        for (const auto& [y, y_tap] : readers[1][row % shape.height().input]) {
                          const int64_t line =
                              (plane / shape.depth().input * shape.depth().output + z) * shape.height().output + y;
                          const int64_t first_tap = (z_tap * shape.height().taps + y_tap) * shape.width().taps;
                          for (const auto& [position, tap] : readers[2][x]) {
                            sources.push_back(terms.data() + (line * shape.width().output + position) * columns +
                                              (first_tap + tap) * shape.channels);
                          }
                        }
                      }
                      SumOfPixels(sources, shape.channels, 1, out.At(row * width + x, 0));
                    }
                  }
                });
  };
}

void Convolve(const ConvShape& shape, const Tensor& input, const Tensor& filter, Tensor& out) {
  ClearElements(out);
  Dispatch<kPlainConvTypes>(out.dtype(), [&]<class T>() {
    ParallelFor(shape.output_pixels(), static_cast<double>(filter.size()), [&](int64_t begin, int64_t end) {
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        ForEachTerm(shape, pixel, [&](int64_t from, int64_t weight, int64_t to, int64_t count) {
          const T value = input.data<T>()[from];
          const T* weights = filter.data<T>() + weight;
          T* sums = out.mutable_data<T>() + to;
          for (int64_t i = 0; i < count; ++i) sums[i] += value * weights[i];
        });
      }
    });
  });
}

void ConvolveTransposed(const ConvShape& shape, const Tensor& input, const Tensor& filter, Tensor& out) {
  ClearElements(out);
  Dispatch<kPlainConvTypes>(out.dtype(), [&]<class T>() {
    for (int64_t pixel = 0; pixel < shape.output_pixels(); ++pixel) {
      ForEachTerm(shape, pixel, [&](int64_t to, int64_t weight, int64_t from, int64_t count) {
        const T* values = input.data<T>() + from;
        out.mutable_data<T>()[to] += std::inner_product(values, values + count, filter.data<T>() + weight, T());
      });
    }
  });
}

}  // namespace tensorctl::cpu
