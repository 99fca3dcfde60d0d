// Sees the contraction of two tensors whose axes are matched by labels, as in Einstein's notation, as a
// batch of matmuls.
#pragma once

#include <optional>
#include <vector>

#include "lib/base/shape.h"

namespace tensorctl {

// A label may repeat within a tensor, for a diagonal. An input's axis of length 1 is broadcast.
struct LabelledShape {
  Shape shape;
  std::vector<int> labels;

  // By label. 0 for one that it lacks or that is 1 long here.
  std::vector<int64_t> StridesByLabel(size_t label_count) const;
};

// result[batch, rows, columns] = left[batch, rows, depth] * right[batch, depth, columns]
struct LabelRoles {
  // Labels that the output lacks are summed over. `extents` is by label, and none is 0.
  LabelRoles(const LabelledShape& a, const LabelledShape& b, const LabelledShape& out,
             const std::vector<int64_t>& extents);

  bool swaps = false;         // Whether `b` is the left operand.
  std::vector<int64_t> left;  // Strides, by label.
  std::vector<int64_t> right;
  std::vector<int64_t> result;
  std::vector<int> batch;  // Labels, the outermost first. Those that are 1 long are left out.
  std::vector<int> rows;
  std::vector<int> columns;
  std::vector<int> depth;
};

std::vector<int64_t> Pick(const std::vector<int64_t>& by_label, const std::vector<int>& labels);

// The stride of the labels taken as one axis, if they can be. With no label, any stride will do.
std::optional<int64_t> MergedStride(const std::vector<int>& labels, const std::vector<int64_t>& strides,
                                    const std::vector<int64_t>& extents, int64_t if_none);

}  // namespace tensorctl
