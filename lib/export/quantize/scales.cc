#include "lib/export/quantize/scales.h"

#include <algorithm>
#include <cmath>

namespace tensorctl::exporter {
namespace {

constexpr int kLargestLevel = 127;
constexpr float kSmallestScale = 1e-12F;  // Runtimes refuse a product of scales that is subnormal.

float ScaleFor(std::span<const float> values) {
  constexpr float kOffGrid = 2e-3F;  // Of a step. Folding a batch norm into the weights rounds them by far less.
  constexpr size_t kFewest = 4;      // Fewer lie on some grid by chance.
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  for (int levels = kLargestLevel; levels > 0 && largest > 0 && values.size() >= kFewest; --levels) {
    const float per_step = static_cast<float>(levels) / largest;
    const auto is_on_grid = [&](float value) {
      return std::abs(value * per_step - std::nearbyint(value * per_step)) <= kOffGrid;
    };
    if (std::ranges::all_of(values, is_on_grid)) return largest / static_cast<float>(levels);
  }
  return largest / kLargestLevel;
}

}  // namespace

Range Range::Of(const Tensor& values) {
  Range range;
  float nans = 0;
  const Tensor aligned = values.Aligned();
  for (const float value : aligned.values<float>()) {
    range.lowest = value < range.lowest ? value : range.lowest;
    range.highest = value > range.highest ? value : range.highest;
    nans = std::isnan(value) ? 1 : nans;
  }
  if (nans > 0) range.highest = std::numeric_limits<float>::infinity();
  return range;
}

Quantization AsymmetricQuantization(Range range, DType dtype) {
  range.Include({0, 0});
  const float scale = std::max((range.highest - range.lowest) / 255, 1e-8F);
  return {{scale},
          {IntegerRangeOf(dtype).lowest + static_cast<int32_t>(std::min(std::round(-range.lowest / scale), 255.0F))}};
}

Quantization SymmetricQuantization(const Tensor& weights, int axis, std::span<const float> least) {
  Ints order = AxesFrom(0, weights.rank());
  if (axis > 0) std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  const Tensor rows = Transposed(weights, order).Aligned();
  const int64_t channels = axis >= 0 ? weights.dim(axis) : 1;
  const int64_t width = weights.size() / channels;
  Quantization quantization{.zero_points = std::vector<int32_t>(channels), .axis = channels > 1 ? axis : 0};
  for (int64_t c = 0; c < channels; ++c) {
    const float floor = least.empty() ? 0 : channels > 1 ? least[c] : std::ranges::max(least);
    quantization.scales.push_back(
        std::max({ScaleFor(rows.values<float>().subspan(c * width, width)), floor, kSmallestScale}));
  }
  return quantization;
}

}  // namespace tensorctl::exporter
