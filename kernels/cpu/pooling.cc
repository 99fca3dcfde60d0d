#include "kernels/cpu/pooling.h"

#include <limits>

#include "kernels/cpu/simd/pixels.h"
#include "lib/base/dispatch.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

// Calls reduce(output pixel, the input pixels in its window) on all threads.
void ForEachWindow(const Window& window, const Tensor& input,
                   FunctionRef<void(int64_t, std::span<const std::byte* const>)> reduce) {
  const size_t pixel_bytes = window.channels * input.element_size();
  const auto cost = static_cast<double>(window.taps()) * (4 + static_cast<double>(window.channels) / 8);
  ParallelFor(window.output_pixels(), cost, [&](int64_t begin, int64_t end) {
    std::vector<const std::byte*> sources;
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      sources.clear();
      window.ForEachTap(
          pixel, [&](int64_t /*tap*/, int64_t source) { sources.push_back(input.bytes() + source * pixel_bytes); });
      reduce(pixel, sources);
    }
  });
}

template <class T>
std::span<const T* const> As(std::span<const std::byte* const> sources) {
  return {reinterpret_cast<const T* const*>(sources.data()), sources.size()};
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
  if (input.dtype() != DType::kFloat32) return MaxPoolWithIndexes(window, input, out, nullptr);
  ForEachWindow(window, input, [&](int64_t pixel, std::span<const std::byte* const> sources) {
    float* result = out.mutable_data<float>() + pixel * window.channels;
    if (sources.empty()) return std::fill(result, result + window.channels, std::numeric_limits<float>::lowest());
    MaxOfPixels(As<float>(sources), window.channels, result);
  });
}

void AveragePool(const Window& window, const Tensor& input, Tensor& out) {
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
