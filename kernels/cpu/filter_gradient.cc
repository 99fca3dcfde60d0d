#include "kernels/cpu/filter_gradient.h"

#include <algorithm>
#include <functional>

#include "kernels/cpu/matmul.h"
#include "lib/base/dispatch.h"

namespace tensorctl::cpu {
namespace {

// The transposed patches times the gradient, a block of pixels at a time.
template <class T>
void MultiplyPatches(const ConvShape& shape, const T* input, const T* gradient, std::span<T> out) {
  constexpr int64_t kBlockPixels = 512;  // Deep enough that adding up the blocks costs little beside the matmuls.
  const int64_t depth = shape.taps() * shape.channels;
  Tensor patches(kDTypeOf<T>, {std::min(kBlockPixels, shape.output_pixels()), depth});
  Tensor product(kDTypeOf<T>, {depth, shape.filters});
  for (int64_t first = 0; first < shape.output_pixels(); first += kBlockPixels) {
    const int64_t count = std::min(kBlockPixels, shape.output_pixels() - first);
    ClearElements(patches);
    for (int64_t i = 0; i < count; ++i) {
      shape.ForEachTap(first + i, [&](int64_t tap, int64_t source) {
        std::copy_n(input + source * shape.channels, shape.channels,
                    patches.mutable_data<T>() + i * depth + tap * shape.channels);
      });
    }
    MatMul(kDTypeOf<T>, {.m = depth, .n = shape.filters, .k = count, .transpose_a = true}, patches.bytes(),
           gradient + first * shape.filters, product.mutable_bytes());
    std::transform(out.begin(), out.end(), product.data<T>(), out.begin(), std::plus());
  }
}

// Sums in float64, since each sum has a term for every pixel.
template <class T>
void SumGroups(const ConvShape& shape, const T* input, const T* gradient, std::span<T> out) {
  const int64_t channels = shape.channels / shape.groups;
  const int64_t filters = shape.filters / shape.groups;
  std::vector<double> sums(out.size());
  for (int64_t pixel = 0; pixel < shape.output_pixels(); ++pixel) {
    const T* const gradients = gradient + pixel * shape.filters;
    shape.ForEachTap(pixel, [&](int64_t tap, int64_t source) {
      for (int64_t c = 0; c < channels; ++c) {
        double* const row = sums.data() + (tap * channels + c) * shape.filters;
        for (int64_t group = 0; group < shape.groups; ++group) {
          const double value = input[source * shape.channels + group * channels + c];
          for (int64_t i = group * filters; i < (group + 1) * filters; ++i) row[i] += value * gradients[i];
        }
      }
    });
  }
  std::ranges::transform(sums, out.begin(), [](double sum) { return static_cast<T>(sum); });
}

}  // namespace

void FilterGradient(const ConvShape& shape, const Tensor& input, const Tensor& gradient, Tensor& out) {
  ClearElements(out);
  Dispatch<kFloats>(out.dtype(), [&]<class T>() {
    const auto accumulate = shape.groups == 1 ? MultiplyPatches<T> : SumGroups<T>;
    accumulate(shape, input.data<T>(), gradient.data<T>(), out.mutable_values<T>());
  });
}

}  // namespace tensorctl::cpu
