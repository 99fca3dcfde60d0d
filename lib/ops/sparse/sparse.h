// Sparse tensors, which ops take and give as three dense ones: indices [count, rank], values [count] and the
// dense shape [rank].
#pragma once

#include <span>
#include <vector>

#include "lib/ops/op.h"

namespace tensorctl {

// What inference knows of one.
struct SparseSize {
  int64_t count = kUnknownDim;
  int64_t rank = kUnknownDim;
};

// Checks the three inputs, which are `stride` apart, against each other.
SparseSize InferSparseInput(const InferContext& c, int first, int stride = 1);
// Outputs past the op's last are left out, since some ops give no dense shape.
void SetSparseOutput(InferContext& c, int first, SparseSize size, int stride = 1);

using Coordinates = std::span<const int64_t>;

inline bool Precedes(Coordinates a, Coordinates b) { return std::ranges::lexicographical_compare(a, b); }

struct Sparse {
  Tensor indices;  // int64
  Tensor values;
  Shape shape;

  // From inputs that InferSparseInput has seen. The indices themselves are not checked.
  static Sparse OfInput(const RunContext& r, int first, int stride = 1);
  void SetOutput(RunContext& r, int first, int stride = 1) const;

  int64_t count() const { return indices.dim(0); }
  int rank() const { return shape.rank(); }
  Coordinates index(int64_t entry) const { return {indices.data<int64_t>() + entry * rank(), shape.dims().size()}; }
  std::span<int64_t> mutable_index(int64_t entry) {
    return {indices.mutable_data<int64_t>() + entry * rank(), shape.dims().size()};
  }

  const Sparse& RequireInBounds() const;
  const Sparse& RequireOrdered() const;  // Row-major, with no index twice.

  // The chosen entries, in new tensors that the caller may write to.
  Sparse Select(const std::vector<int64_t>& entries) const;
  // In row-major order. Equal indices keep their order.
  Sparse Sorted() const;
  // Where each run of entries that share their first `depth` coordinates starts, and then count().
  std::vector<int64_t> Runs(int depth) const;
  // Each entry's row-major position in the dense tensor. Checks the bounds.
  std::vector<int64_t> Positions() const;
};

// The tensors, which have one dtype and one shape after the first axis, joined along that axis.
Tensor JoinRows(std::span<const Tensor> parts, DType dtype, const Shape& row_shape);

// The shape that an integer tensor spells. A negative dimension is bad input.
Shape DenseShapeOf(const Tensor& dims);

}  // namespace tensorctl
