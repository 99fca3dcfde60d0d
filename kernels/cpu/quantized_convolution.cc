// float32 holds every integer up to 2^24. Where a sum could pass that, the input is split into two digits.
#include "kernels/cpu/quantized_convolution.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/convolution.h"
#include "lib/base/cast.h"

namespace tensorctl::cpu {
namespace {

constexpr double kLargestExact = 0x1p24;
constexpr int kDigitBits = 4;
constexpr int kBase = 1 << kDigitBits;

// The most that a sum can be, for inputs up to 1.
double LargestGain(const Tensor& filter, int64_t filters) {
  std::vector<double> sums(filters);
  for (int64_t first = 0; first < filter.size(); first += filters) {
    for (int64_t i = 0; i < filters; ++i) sums[i] += std::abs(filter.data<double>()[first + i]);
  }
  return std::ranges::max(sums);
}

}  // namespace

std::optional<Tensor> ConvolveQuantized(const ConvShape& shape, const Tensor& input, const Tensor& filter) {
  const auto are_small = [](const Tensor& tensor) {
    return std::ranges::all_of(tensor.values<double>(), [](double value) { return std::abs(value) <= kBase * kBase; });
  };
  if (!are_small(input) || !are_small(filter)) return std::nullopt;
  const double gain = LargestGain(filter, shape.filters);
  if (gain * kBase > kLargestExact) return std::nullopt;
  const Convolution convolve = PrepareWidenedConvolution(shape, {Cast(filter, DType::kFloat32)}, BestWidening(shape));
  const Epilogue nothing(shape.filters);
  const auto sums_of = [&](const Tensor& values) {
    Tensor sums(DType::kFloat32, {shape.output_pixels(), shape.filters});
    convolve(values.data<float>(), {sums.mutable_data<float>(), shape.filters, &nothing});
    return Cast(sums, DType::kFloat64);
  };
  if (gain * kBase * kBase <= kLargestExact) return sums_of(Cast(input, DType::kFloat32));
  Tensor high(DType::kFloat32, input.shape());
  Tensor low(DType::kFloat32, input.shape());
  for (int64_t i = 0; i < input.size(); ++i) {
    const auto value = static_cast<int>(input.data<double>()[i]);
    high.mutable_data<float>()[i] = static_cast<float>(value >> kDigitBits);
    low.mutable_data<float>()[i] = static_cast<float>(value & (kBase - 1));
  }
  const Tensor high_sums = sums_of(high);
  Tensor sums = sums_of(low);
  for (int64_t i = 0; i < sums.size(); ++i) sums.mutable_data<double>()[i] += kBase * high_sums.data<double>()[i];
  return sums;
}

}  // namespace tensorctl::cpu
