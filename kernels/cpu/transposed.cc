// Transposed convolutions. A GEMM gives what each pixel adds through each tap, and each result sums the terms that land
// on it. Shapes are those of the forward convolution, so the pixels that are read are its output's.
#include <algorithm>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/pixels.h"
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

// What reads each line of the forward convolution's input.
class LineReaders {
 public:
  explicit LineReaders(const ConvShape& shape)
      : shape_(shape), deep_(ReadersOf(shape.depth())), down_(ReadersOf(shape.height())) {}

  // Calls visit(line of the output, line of the taps).
  template <class Visit>
  void ForEach(int64_t line, const Visit& visit) const {
    const int64_t plane = line / shape_.height().input;
    const int64_t first_plane = plane / shape_.depth().input * shape_.depth().output;
    for (const auto& [z, z_tap] : deep_[plane % shape_.depth().input]) {
      for (const auto& [y, y_tap] : down_[line % shape_.height().input])
        visit((first_plane + z) * shape_.height().output + y, z_tap * shape_.height().taps + y_tap);
    }
  }

 private:
  ConvShape shape_;
  std::vector<std::vector<std::pair<int64_t, int64_t>>> deep_;
  std::vector<std::vector<std::pair<int64_t, int64_t>>> down_;
};

// The filter as the right operand of a GEMM for each `taps` neighbouring taps.
std::vector<std::shared_ptr<const Weights>> WeightsByTaps(const ConvShape& shape, const Filter& filter, int64_t taps) {
  const MatrixView all{filter.tensor.bytes(), shape.filters, shape.taps() * shape.channels, 1, shape.filters};
  std::vector<std::shared_ptr<const Weights>> weights;
  for (int64_t tap = 0; tap < shape.taps(); tap += taps) {
    weights.push_back(WeightsIn(filter, all.Block(0, all.depth, tap * shape.channels, taps * shape.channels)));
    if (taps < shape.taps()) weights.back()->Panels();  // Every run uses them many times.
  }
  return weights;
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
  const auto weights = WeightsByTaps(shape, filter, 1);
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

// A line of results at a time, so that its terms stay in the cache. GEMMs sum them down the image, and then runs of
// `stride` taps, which do not overlap, are added into the line.
Convolution PrepareByLines(const ConvShape& shape, const Filter& filter) {
  const WindowAxis& width = shape.width();
  const int64_t channels = shape.channels;
  const int64_t columns = width.taps * channels;
  const Segment whole{0, shape.filters};
  const GemmPlan gemm(RowLayout::Strided(width.output, shape.filters), {&whole, 1}, columns, 1);
  return [=, weights = WeightsByTaps(shape, filter, width.taps), readers = LineReaders(shape),
          adding = Epilogue(columns)](const float* input, const Destination& out) {
    const int64_t lines = shape.input_pixels() / width.input;
    const int64_t line_floats = std::max(width.reach(), width.pad_before + width.input) * channels;
    const int64_t step = width.stride * channels;
    ParallelFor(lines, shape.flops() / static_cast<double>(32 * lines), [&](int64_t begin, int64_t end) {
      const Scratch terms(width.output * columns);
      const Scratch sums(line_floats);
      for (int64_t line = begin; line < end; ++line) {
        const float* so_far = nullptr;
        readers.ForEach(line, [&](int64_t source, int64_t taps) {
          gemm.Run(input + source * width.output * shape.filters, *weights[taps],
                   {terms.data(), columns, so_far != nullptr ? &adding : nullptr, so_far});
          so_far = terms.data();
        });
        std::fill_n(sums.data(), line_floats, 0.0F);
        for (int64_t first = 0; so_far != nullptr && first < columns; first += step) {
          float* const to = sums.data() + first;
          Apply(FloatFunction::kAdd,
                {{{to, step}, {so_far + first, columns}}, to, step, width.output, std::min(step, columns - first)});
        }
        FinishPixels(sums.data() + width.pad_before * channels, width.input, channels, out.At(line * width.input, 0));
      }
    });
  };
}

// All terms come from one GEMM, which reads the weights once.
Convolution PrepareAtOnce(const ConvShape& shape, const Filter& filter) {
  const int64_t columns = shape.taps() * shape.channels;
  const Segment whole{0, shape.filters};
  const GemmPlan gemm(RowLayout::Strided(shape.output_pixels(), shape.filters), {&whole, 1}, columns, ThreadCount());
  return [=, weights = WeightsByTaps(shape, filter, shape.taps())[0], readers = LineReaders(shape),
          across = ReadersOf(shape.width())](const float* input, const Destination& out) {
    const Scratch terms(MultiplyDims(shape.output_pixels(), columns));
    gemm.Run(input, *weights, {terms.data(), columns});
    const WindowAxis& width = shape.width();
    const auto cost = static_cast<double>(width.input * (20 + shape.channels));
    ParallelFor(shape.input_pixels() / width.input, cost, [&](int64_t begin, int64_t end) {
      std::vector<const float*> starts;
      std::vector<const float*> sources;
      for (int64_t line = begin; line < end; ++line) {
        starts.clear();
        readers.ForEach(line, [&](int64_t source, int64_t taps) {
          starts.push_back(terms.data() + source * width.output * columns + taps * width.taps * shape.channels);
        });
        for (int64_t x = 0; x < width.input; ++x) {
          sources.clear();
          for (const float* start : starts) {
            for (const auto& [position, tap] : across[x])
              sources.push_back(start + position * columns + tap * shape.channels);
          }
          SumOfPixels(sources, shape.channels, 1, out.At(line * width.input + x, 0));
        }
      }
    });
  };
}

}  // namespace

Convolution PrepareTransposedConvolution(const ConvShape& shape, const Filter& filter) {
  const WindowAxis& width = shape.width();
  if (std::ranges::all_of(shape.axes, Tiles) && width.output >= kTileRows) return PrepareUpsampling(shape, filter);
  // A line must repay reading its weights, and there must be lines enough for many threads.
  const bool has_long_lines = width.output >= 2 * kTileRows && shape.input_pixels() / width.input >= 16;
  return has_long_lines && width.dilation == 1 ? PrepareByLines(shape, filter) : PrepareAtOnce(shape, filter);
}

}  // namespace tensorctl::cpu
