// How a ragged tensor's values are divided: row i is the values from splits[i] up to splits[i + 1].
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl {

using RowSplits = std::vector<int64_t>;

// Bad input unless the splits are a vector that rises from 0 to `value_count`.
RowSplits CheckedSplits(const Tensor& splits, int64_t value_count);

int64_t LongestRow(const RowSplits& splits);

// The indices and the dense shape of the sparse tensor that has the same values in the same order. The splits
// are valid, outermost first, and each value that they count is a dense block of `block` shape.
std::pair<Tensor, Tensor> SparseFromSplits(std::span<const RowSplits> nested, const Shape& block);

}  // namespace tensorctl
