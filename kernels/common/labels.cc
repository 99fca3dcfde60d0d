#include "kernels/common/labels.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace tensorctl {

std::vector<int64_t> Pick(const std::vector<int64_t>& by_label, const std::vector<int>& labels) {
  std::vector<int64_t> picked(labels.size());
  std::ranges::transform(labels, picked.begin(), [&](int label) { return by_label[label]; });
  return picked;
}

std::optional<int64_t> MergedStride(const std::vector<int>& labels, const std::vector<int64_t>& strides,
                                    const std::vector<int64_t>& extents, int64_t if_none) {
  for (size_t i = 1; i < labels.size(); ++i) {
    if (strides[labels[i - 1]] != strides[labels[i]] * extents[labels[i]]) return std::nullopt;
  }
  return labels.empty() ? if_none : strides[labels.back()];
}

std::vector<int64_t> LabelledShape::StridesByLabel(size_t label_count) const {
  std::vector<int64_t> by_label(label_count);
  const std::vector<int64_t> strides = StridesOf(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) by_label[labels[axis]] += shape[axis] > 1 ? strides[axis] : 0;
  return by_label;
}

LabelRoles::LabelRoles(const LabelledShape& a, const LabelledShape& b, const LabelledShape& out,
                       const std::vector<int64_t>& extents)
    : left(a.StridesByLabel(extents.size())),
      right(b.StridesByLabel(extents.size())),
      result(out.StridesByLabel(extents.size())) {
  std::vector<int> order(extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int label) { return extents[label] == 1; });
  std::ranges::sort(order, std::greater(),
                    [&](int label) { return std::tuple(result[label], left[label], right[label]); });
  // Kernels write along the right operand's columns, so the output's innermost label should be one of them.
  const auto innermost = std::ranges::find(order, 1, [&](int label) { return result[label]; });
  const bool has_columns = std::ranges::any_of(order, [&](int label) { return result[label] > 0 && left[label] == 0; });
  swaps = innermost != order.end() && right[*innermost] == 0 && has_columns;
  if (swaps) std::swap(left, right);
  for (int label : order)
    (result[label] == 0 ? depth : right[label] == 0 ? rows : left[label] == 0 ? columns : batch).push_back(label);
}

}  // namespace tensorctl
