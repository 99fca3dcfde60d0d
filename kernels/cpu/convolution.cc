#include "kernels/cpu/convolution.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/pixels.h"
#include "lib/base/dispatch.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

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

// No two terms land on one result, so each tap's GEMM goes straight to its pixels.
Convolution PrepareUpsampling(const ConvShape& shape, const Filter& filter) {
  const WindowAxis& width = shape.width();
  const Segment whole{0, shape.filters};
  const GemmPlan gemm(RowLayout::Strided(width.output, shape.filters), {&whole, 1}, shape.channels, 1);
  const MatrixView all{filter.tensor.bytes(), shape.filters, shape.taps() * shape.channels, 1, shape.filters};
  std::vector<std::shared_ptr<const Weights>> weights(shape.taps());
  for (int64_t tap = 0; tap < shape.taps(); ++tap) {
    weights[tap] = WeightsIn(filter, all.Block(0, all.depth, tap * shape.channels, shape.channels));
    weights[tap]->Panels();  // Every run uses them many times.
  }
  return [=](const float* input, const Destination& out) {
    const int64_t lines = shape.output_pixels() / width.output;
    ParallelFor(lines, shape.flops() / static_cast<double>(32 * lines), [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        shape.ForEachTap(line * width.output, [&](int64_t tap, int64_t pixel) {
          Destination spaced = out.At(pixel, 0);
          spaced.row_stride *= width.stride;
          gemm.Run(input + line * width.output * shape.filters, *weights[tap], spaced);
        });
      }
    });
  };
}

// A transposed depthwise convolution with one filter per channel. Windows overlap, so threads take whole images.
template <class T>
void SpreadPerChannel(const ConvShape& shape, const T* input, const T* filter, T* out) {
  const int64_t channels = shape.channels;
  const int64_t pixels = shape.output_pixels() / shape.batch;
  ParallelFor(shape.batch, shape.flops() / static_cast<double>(shape.batch), [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin * pixels; pixel < end * pixels; ++pixel) {
      shape.ForEachTap(pixel, [&](int64_t tap, int64_t target) {
        for (int64_t c = 0; c < channels; ++c)
          out[target * channels + c] += input[pixel * channels + c] * filter[tap * channels + c];
      });
    }
  });
}

constexpr DTypeSet kPlainConvTypes = kFloats | kIndexTypes;

}  // namespace

std::shared_ptr<const Weights> WeightsIn(const Filter& filter, const MatrixView& matrix) {
  const std::string name = fmt::format("panels {} {} {} {}", matrix.data - filter.tensor.bytes(), matrix.depth,
                                       matrix.columns, matrix.column_stride);
  return filter.Derived<Weights>(name, [&] { return std::make_shared<Weights>(filter.tensor, matrix); });
}

Convolution PrepareConvolution(const ConvShape& shape, const Filter& filter) {
  if (shape.groups > 1 && shape.groups == shape.channels) return PrepareDepthwiseConvolution(shape, filter);
  if (const std::optional<int> form = BestPatchForm(shape)) return PrepareWinogradConvolution(shape, filter, *form);
  return PrepareWidenedConvolution(shape, filter, BestWidening(shape));
}

// One GEMM gives what each pixel adds through each tap. Each result then sums the terms that land on it.
Convolution PrepareTransposedConvolution(const ConvShape& shape, const Filter& filter) {
  if (std::ranges::all_of(shape.axes, Tiles) && shape.width().output >= kTileRows)
    return PrepareUpsampling(shape, filter);
  const int64_t columns = shape.taps() * shape.channels;
  const Segment whole{0, shape.filters};
  const GemmPlan gemm(RowLayout::Strided(shape.output_pixels(), shape.filters), {&whole, 1}, columns, ThreadCount());
  const auto weights = WeightsIn(filter, {filter.tensor.bytes(), shape.filters, columns, 1, shape.filters});
  const std::array readers = {ReadersOf(shape.depth()), ReadersOf(shape.height()), ReadersOf(shape.width())};
  return [=](const float* input, const Destination& out) {
    const Scratch terms(MultiplyDims(shape.output_pixels(), columns));
    gemm.Run(input, *weights, {terms.data(), columns});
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
    if (shape.groups == shape.channels && shape.groups == shape.filters)
      return SpreadPerChannel(shape, input.data<T>(), filter.data<T>(), out.mutable_data<T>());
    for (int64_t pixel = 0; pixel < shape.output_pixels(); ++pixel) {
      ForEachTerm(shape, pixel, [&](int64_t to, int64_t weight, int64_t from, int64_t count) {
        const T* values = input.data<T>() + from;
        out.mutable_data<T>()[to] += std::inner_product(values, values + count, filter.data<T>() + weight, T());
      });
    }
  });
}

}  // namespace tensorctl::cpu
