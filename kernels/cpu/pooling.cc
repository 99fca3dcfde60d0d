#include "kernels/cpu/pooling.h"

#include <limits>

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/bytes.h"
#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/pixels.h"
#include "lib/base/dispatch.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

// Calls reduce(output pixel, the input pixels in its window) on all threads.
void ForEachWindow(const Window& window, const Tensor& input,
                   FunctionRef<void(int64_t, std::span<const std::byte* const>)> reduce) {
  const auto pixel_bytes = static_cast<int64_t>(window.channels * input.element_size());
  const WindowAxis& width = window.width();
  // A window is the pixels of its lines that lie between two columns, so each line and column is worked out once.
  std::vector<std::pair<int64_t, int64_t>> columns(width.output);
  for (int64_t x = 0; x < width.output; ++x)
    columns[x] = {width.Source(x, width.FirstTap(x)), width.Source(x, width.EndTap(x))};
  Window first_column = window;
  first_column.axes[2] = {.input = width.input};
  const auto cost = static_cast<double>(window.taps()) * (4 + static_cast<double>(window.channels) / 8);
  ParallelFor(window.output_pixels(), cost, [&](int64_t begin, int64_t end) {
    std::vector<const std::byte*> lines;
    std::vector<const std::byte*> sources;
    for (int64_t pixel = begin; pixel < end;) {
      lines.clear();
      first_column.ForEachTap(pixel / width.output, [&](int64_t /*tap*/, int64_t source) {
        lines.push_back(input.bytes() + source * pixel_bytes);
      });
      for (int64_t x = pixel % width.output; x < width.output && pixel < end; ++x, ++pixel) {
        sources.clear();
        for (const std::byte* line : lines) {
          for (int64_t at = columns[x].first; at < columns[x].second; at += width.dilation)
            sources.push_back(line + at * pixel_bytes);
        }
        reduce(pixel, sources);
      }
    }
  });
}

template <class T>
std::span<const T* const> As(std::span<const std::byte* const> sources) {
  return {reinterpret_cast<const T* const*>(sources.data()), sources.size()};
}

// Whether lines are long enough for PoolByLines, and every window holds some of the input.
bool HasLongLines(const Window& window) {
  constexpr int64_t kMostTaps = 64;
  return window.width().output * window.channels >= 4 * kMostLanes &&
         std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
           return axis.dilation == 1 && axis.taps <= kMostTaps && axis.pad_before < axis.taps &&
                  axis.Source(axis.output - 1, 0) < axis.input;
         });
}

// Combines whole lines first, and then the taps along the result. That takes height + width steps for each window, and
// fills the vectors however few the channels are.
void PoolByLines(const Window& window, FloatFunction combine, const float* input, float* out) {
  const WindowAxis& width = window.width();
  const int64_t channels = window.channels;
  const int64_t line_floats = width.input * channels;
  const int64_t padded_floats = std::max(width.reach(), width.pad_before + width.input) * channels;
  Window first_column = window;
  first_column.axes[2] = {.input = width.input};
  const int64_t steps = window.taps() / width.taps * width.input + width.taps * width.output;
  ParallelFor(window.output_pixels() / width.output, 100 + static_cast<double>(steps * channels) / 6,
              [&](int64_t begin, int64_t end) {
                const Scratch padded(padded_floats);
                const Scratch counts(width.output);
                std::fill_n(padded.data(), padded_floats,
                            combine == FloatFunction::kAdd ? 0 : -std::numeric_limits<float>::infinity());
                for (int64_t row = begin, counted_lines = 0; row < end; ++row) {
                  float* const combined = padded.data() + width.pad_before * channels;
                  const float* so_far = nullptr;
                  int64_t lines = 0;
                  first_column.ForEachTap(row, [&](int64_t /*tap*/, int64_t source) {
                    const float* line = input + source * channels;
                    if (lines > 0) Apply(combine, {{{so_far}, {line}}, combined, 0, 1, line_floats});
                    so_far = lines++ > 0 ? combined : line;
                  });
                  if (lines == 1) std::copy_n(so_far, line_floats, combined);
                  float* const results = out + row * width.output * channels;
                  FloatRows step{{{padded.data(), width.stride * channels}}, results, channels, width.output, channels};
                  if (width.taps == 1) Apply(FloatFunction::kIdentity, step);
                  for (int64_t tap = 1; tap < width.taps; ++tap, step.operands[0] = {results, channels}) {
                    step.operands[1] = {padded.data() + tap * channels, width.stride * channels};
                    Apply(combine, step);
                  }
                  if (combine != FloatFunction::kAdd) continue;
                  for (int64_t x = 0; lines != counted_lines && x < width.output; ++x)
                    counts.data()[x] = 1 / static_cast<float>(lines * (width.EndTap(x) - width.FirstTap(x)));
                  counted_lines = lines;
                  Apply(FloatFunction::kMul,
                        {{{results, channels}, {counts.data(), 1, true}}, results, channels, width.output, channels});
                }
              });
}

void MaxPoolOfBytes(const Window& window, const Tensor& input, Tensor& out) {
  const bool is_signed = StorageType(input.dtype()) == DType::kInt8;
  ForEachWindow(window, input, [&](int64_t pixel, std::span<const std::byte* const> sources) {
    std::byte* const result = out.mutable_bytes() + pixel * window.channels;
    if (sources.empty())
      return std::fill(result, result + window.channels, static_cast<std::byte>(is_signed ? 0x80 : 0));
    MaxOfBytes(sources, is_signed, window.channels, result);
  });
}

}  // namespace

void MaxPoolWithIndexes(const Window& window, const Tensor& input, Tensor& out, int64_t* indexes) {
  Dispatch<kReals>(StorageType(input.dtype()), [&]<class T>() {
    ForEachWindow(window, input, [&](int64_t pixel, std::span<const std::byte* const> sources) {
      for (int64_t c = 0; c < window.channels; ++c) {
        const T* best = nullptr;
        for (const T* source : As<T>(sources)) {
          if (best == nullptr || *best < source[c]) best = source + c;
        }
        out.mutable_data<T>()[pixel * window.channels + c] = best != nullptr ? *best : std::numeric_limits<T>::lowest();
        if (indexes != nullptr) indexes[pixel * window.channels + c] = best != nullptr ? best - input.data<T>() : -1;
      }
    });
  });
}

void MaxPool(const Window& window, const Tensor& input, Tensor& out) {
  if (input.element_size() == 1) return MaxPoolOfBytes(window, input, out);
  if (input.dtype() != DType::kFloat32) return MaxPoolWithIndexes(window, input, out, nullptr);
  if (HasLongLines(window))
    return PoolByLines(window, FloatFunction::kMaximum, input.data<float>(), out.mutable_data<float>());
  ForEachWindow(window, input, [&](int64_t pixel, std::span<const std::byte* const> sources) {
    float* result = out.mutable_data<float>() + pixel * window.channels;
    if (sources.empty()) return std::fill(result, result + window.channels, std::numeric_limits<float>::lowest());
    MaxOfPixels(As<float>(sources), window.channels, result);
  });
}

void AveragePool(const Window& window, const Tensor& input, Tensor& out) {
  if (input.dtype() == DType::kFloat32 && HasLongLines(window))
    return PoolByLines(window, FloatFunction::kAdd, input.data<float>(), out.mutable_data<float>());
  ForEachWindow(window, input, [&](int64_t pixel, std::span<const std::byte* const> sources) {
    if (input.dtype() == DType::kFloat32) {
      return SumOfPixels(As<float>(sources), window.channels, 1.0F / static_cast<float>(sources.size()),
                         {out.mutable_data<float>() + pixel * window.channels});
    }
    for (int64_t c = 0; c < window.channels; ++c) {
      double sum = 0;
      for (const double* source : As<double>(sources)) sum += source[c];
      out.mutable_data<double>()[pixel * window.channels + c] = sum / static_cast<double>(sources.size());
    }
  });
}

}  // namespace tensorctl::cpu
