#include "lib/ops/sparse/sparse.h"

#include <numeric>

#include "lib/base/cast.h"
#include "lib/ops/array/indices.h"

namespace tensorctl {

SparseSize InferSparseInput(const InferContext& c, int first, int stride) {
  const Shape indices = c.ShapeOfRank(first, 2);
  return {MergeDims(indices[0], c.ShapeOfRank(first + stride, 1)[0], "the numbers of sparse indices and values"),
          MergeDims(indices[1], c.ShapeOfRank(first + 2 * stride, 1)[0],
                    "the ranks of the sparse indices and the dense shape")};
}

void SetSparseOutput(InferContext& c, int first, SparseSize size, int stride) {
  c.set_shape(first, {size.count, size.rank});
  c.set_shape(first + stride, {size.count});
  if (first + 2 * stride < c.num_outputs()) c.set_shape(first + 2 * stride, {size.rank});
}

Shape DenseShapeOf(const Tensor& dims) {
  Shape shape(dims.ToInts());
  if (!shape.is_known() || shape.rank() > kMaxRank) Fail("{} is not a valid dense shape", ListText(shape.dims()));
  return shape;
}

Tensor JoinRows(std::span<const Tensor> parts, DType dtype, const Shape& row_shape) {
  int64_t rows = 0;
  for (const Tensor& part : parts) {
    if (part.dtype() != dtype || part.rank() == 0 || part.shape().Slice(1) != row_shape) {
      Fail("one part is {} {}, but its rows must be {} {}", part.dtype(), part.shape(), dtype, row_shape);
    }
    rows = AddDims(rows, part.dim(0));
  }
  Tensor joined(dtype, Shape{rows} + row_shape);
  int64_t filled = 0;
  for (const Tensor& part : parts) {
    CopyElements(part, 0, joined, filled, part.size());
    filled += part.size();
  }
  return joined;
}

Sparse Sparse::OfInput(const RunContext& r, int first, int stride) {
  return {Cast(r.input(first), DType::kInt64), r.input(first + stride), DenseShapeOf(r.input(first + 2 * stride))};
}

void Sparse::SetOutput(RunContext& r, int first, int stride) const {
  r.set_output(first, indices);
  r.set_output(first + stride, values);
  if (first + 2 * stride < r.num_outputs()) r.set_output(first + 2 * stride, Tensor::Vector(shape.dims()));
}

const Sparse& Sparse::RequireInBounds() const {
  for (int64_t i = 0; i < count(); ++i) {
    if (!std::ranges::equal(index(i), shape.dims(),
                            [](int64_t at, int64_t extent) { return at >= 0 && at < extent; })) {
      Fail("indices[{}] = {} is out of bounds for the shape {}", i, ListText(index(i)), shape);
    }
  }
  return *this;
}

const Sparse& Sparse::RequireOrdered() const {
  for (int64_t i = 1; i < count(); ++i) {
    if (!Precedes(index(i - 1), index(i))) {
      Fail("indices[{}] = {} is {}", i, ListText(index(i)),
           Precedes(index(i), index(i - 1)) ? "out of order" : "repeated");
    }
  }
  return *this;
}

Sparse Sparse::Select(const std::vector<int64_t>& entries) const {
  Sparse chosen{Tensor(DType::kInt64, {std::ssize(entries), rank()}), Tensor(values.dtype(), {std::ssize(entries)}),
                shape};
  GatherRows(indices, entries, rank(), chosen.indices);
  GatherRows(values, entries, 1, chosen.values);
  return chosen;
}

Sparse Sparse::Sorted() const {
  std::vector<int64_t> order(count());
  std::iota(order.begin(), order.end(), 0);
  const auto precedes = [all = indices.values<int64_t>(), width = static_cast<size_t>(rank())](int64_t a, int64_t b) {
    return Precedes(all.subspan(a * width, width), all.subspan(b * width, width));
  };
  if (std::is_sorted(order.begin(), order.end(), precedes)) return *this;
  std::stable_sort(order.begin(), order.end(), precedes);
  return Select(order);
}

std::vector<int64_t> Sparse::Runs(int depth) const {
  std::vector<int64_t> starts;
  for (int64_t i = 0; i < count(); ++i) {
    if (i == 0 || !std::ranges::equal(index(i - 1).first(depth), index(i).first(depth))) starts.push_back(i);
  }
  starts.push_back(count());
  return starts;
}

std::vector<int64_t> Sparse::Positions() const {
  RequireInBounds();
  const std::vector<int64_t> strides = StridesOf(shape);
  std::vector<int64_t> positions(count());
  for (int64_t i = 0; i < std::ssize(positions); ++i)
    positions[i] = std::inner_product(strides.begin(), strides.end(), index(i).begin(), int64_t{0});
  return positions;
}

}  // namespace tensorctl
