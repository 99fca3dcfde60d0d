// The range checks of every op that takes indices as data.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "kernels/cpu/combine.h"
#include "lib/base/tensor.h"
#include "lib/ops/core/context.h"

namespace tensorctl {

// The elements of `indices`, each in [0, limit). Otherwise: "`name`[1,2] = 7 is not in [0, 5)".
std::vector<int64_t> CheckedIndices(const Tensor& indices, int64_t limit, std::string_view name = "indices");

// Each row of `indices`, [..., depth], names a slice of `shape` by its first `depth` coordinates. Gives
// the slices' numbers in row-major order. One out of range is bad input or, with `tolerate`, -1.
std::vector<int64_t> SliceNumbers(const Tensor& indices, const Shape& shape, bool tolerate);

// Whether the attribute bad_indices_policy, if the op has it, says to pass over an index that is out of range.
bool ToleratesBadIndices(const AttrMap& attrs);

// The shape of one slice of input `data`, whose shape must start with that of input `indices`.
Shape SliceShape(const NodeContext& c, int data, int indices);

// The coordinates of element `position` of `shape`: "[1,2]", or nothing for a scalar.
std::string CoordinatesText(int64_t position, const Shape& shape);

// Slice i of `to` becomes slice rows[i] of `from`, or zeros where that is -1. `from` may be unaligned.
void GatherRows(const Tensor& from, const std::vector<int64_t>& rows, int64_t row_size, Tensor& to);

// Slice i of `from` replaces slice rows[i] of `to`, or is combined into it, in order. -1 is passed over.
void ScatterRows(const Tensor& from, const std::vector<int64_t>& rows, int64_t row_size,
                 std::optional<cpu::Combine> how, Tensor& to);

}  // namespace tensorctl
