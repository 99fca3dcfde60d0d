#include "lib/ops/xla/padding.h"

#include <algorithm>

namespace tensorctl {

Shape XlaPadding::Padded(const Shape& shape) const {
  constexpr int64_t kLargestPadding = int64_t{1} << 40;  // Keeps the sums far from overflow.
  Shape padded = Shape::OfRank(std::ssize(lows));
  for (int axis = 0; axis < padded.rank(); ++axis) {
    Require(gaps[axis] >= 0, "a padding of {} between elements cannot be negative", gaps[axis]);
    for (const int64_t amount : {lows[axis], highs[axis], gaps[axis]})
      Require(-kLargestPadding <= amount && amount <= kLargestPadding, "a padding of {} is too large", amount);
    if (shape[axis] == kUnknownDim) continue;
    const int64_t spread = AddDims(shape[axis], MultiplyDims(std::max<int64_t>(shape[axis] - 1, 0), gaps[axis]));
    const int64_t edges = lows[axis] + highs[axis];
    Require(spread >= -edges, "the padding cuts {} from axis {} of {}, which has only {}", -edges, axis, shape, spread);
    padded.Set(axis, edges < 0 ? spread + edges : AddDims(spread, edges));
  }
  return padded;
}

std::optional<cpu::StridedCopy> XlaPadding::PlanCopy(const Shape& shape, cpu::Layout from) const {
  const Shape padded = Padded(shape);
  Shape kept;
  cpu::Layout to = cpu::Layout::Dense(padded);
  for (int axis = 0; axis < padded.rank(); ++axis) {
    const int64_t step = gaps[axis] + 1;
    const int64_t first = std::max<int64_t>(CeilDiv(-lows[axis], step), 0);
    const int64_t end = std::min(CeilDiv(padded[axis] - lows[axis], step), shape[axis]);
    if (first >= end) return std::nullopt;
    kept.Append(end - first);
    from.offset += first * from.strides[axis];
    to.offset += (lows[axis] + first * step) * to.strides[axis];
    to.strides[axis] *= end - first > 1 ? step : 1;
  }
  return cpu::StridedCopy(kept, from, to);
}

}  // namespace tensorctl
