#include "lib/ops/sparse/row_splits.h"

#include <algorithm>

namespace tensorctl {

RowSplits CheckedSplits(const Tensor& tensor, int64_t value_count) {
  Require(tensor.rank() == 1 && tensor.size() > 0, "row splits have shape {}, but must be a vector that is not empty",
          tensor.shape());
  RowSplits splits = tensor.ToInts();
  Require(splits.front() == 0 && splits.back() == value_count, "row splits go from {} to {}, but must go from 0 to {}",
          splits.front(), splits.back(), value_count);
  const auto fall = std::ranges::is_sorted_until(splits);
  if (fall != splits.end()) Fail("row splits fall from {} to {}, but must be sorted", fall[-1], *fall);
  return splits;
}

int64_t LongestRow(const RowSplits& splits) {
  int64_t longest = 0;
  for (size_t row = 1; row < splits.size(); ++row) longest = std::max(longest, splits[row] - splits[row - 1]);
  return longest;
}

std::pair<Tensor, Tensor> SparseFromSplits(std::span<const RowSplits> nested, const Shape& block) {
  std::vector<int64_t> shape = {std::ssize(nested[0]) - 1};
  for (const RowSplits& splits : nested) shape.push_back(LongestRow(splits));
  shape.insert(shape.end(), block.dims().begin(), block.dims().end());
  const int64_t levels = std::ssize(nested);
  const int64_t block_size = block.size();
  Tensor indices(DType::kInt64, {MultiplyDims(nested.back().back(), block_size), std::ssize(shape)});
  auto* out = indices.mutable_data<int64_t>();
  std::vector<int64_t> rows(levels);  // At each level, the row that the current value is in.
  std::vector<int64_t> index(shape.size());
  for (int64_t value = 0; value < nested.back().back() && block_size > 0; ++value) {
    int64_t child = value;
    for (int64_t level = levels - 1; level >= 0; --level) {
      while (nested[level][rows[level] + 1] <= child) ++rows[level];
      index[level + 1] = child - nested[level][rows[level]];
      child = rows[level];
    }
    index[0] = child;
    for (int64_t i = 0; i < block_size; ++i) {
      out = std::ranges::copy(index, out).out;
      for (int64_t axis = std::ssize(shape) - 1; axis > levels && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
    }
  }
  return {indices, Tensor::Vector(std::move(shape))};
}

}  // namespace tensorctl
