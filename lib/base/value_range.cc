#include "lib/base/value_range.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "lib/base/cast.h"

namespace tensorctl {

ValueRange RangeOf(const Tensor& tensor) {
  constexpr int64_t kBlock = 4096;  // Keeps the widened copy in the cache.
  ValueRange range;
  if (!tensor || !(kReals | kHalves | kBools | kComplexes).contains(tensor.dtype())) return range;
  const DType wide = kComplexes.contains(tensor.dtype()) ? DType::kComplex128 : DType::kFloat64;
  double least = std::numeric_limits<double>::infinity();
  double greatest = -least;
  for (int64_t first = 0; first < tensor.size(); first += kBlock) {
    const Tensor block = Cast(tensor.Part(first, {std::min(kBlock, tensor.size() - first)}), wide).Aligned();
    for (const double value :
         std::span(reinterpret_cast<const double*>(block.bytes()), block.byte_size() / sizeof(double))) {
      if (!std::isfinite(value)) [[unlikely]] {
        ++(std::isnan(value) ? range.nans : range.infinities);
        continue;
      }
      least = std::min(least, value);
      greatest = std::max(greatest, value);
      range.sum += value;
      ++range.finite;
    }
  }
  if (range.finite > 0) {
    range.least = least;
    range.greatest = greatest;
  }
  return range;
}

std::string ToString(const ValueRange& range) {
  std::string others = range.nans > 0 ? fmt::format("{} NaN", range.nans) : "";
  if (range.infinities > 0) others += fmt::format("{}{} infinite", others.empty() ? "" : " and ", range.infinities);
  if (range.finite == 0) return others;
  const std::string span = range.least == range.greatest
                               ? fmt::format("{:.6g}", range.least)
                               : fmt::format("from {:.6g} to {:.6g}", range.least, range.greatest);
  return others.empty() ? span : fmt::format("{}, with {}", span, others);
}

}  // namespace tensorctl
