#include "lib/base/shape.h"

#include <algorithm>

namespace tensorctl {

Shape Shape::Unknown() {
  Shape shape;
  shape.has_rank_ = false;
  return shape;
}

Shape Shape::OfRank(int64_t rank) {
  if (rank < 0) return Unknown();
  Require(rank <= kMaxRank, "rank {} is past the limit of {}", rank, kMaxRank);
  return Shape(std::vector<int64_t>(rank, kUnknownDim));
}

bool Shape::is_known() const {
  return has_rank_ && std::all_of(dims_.begin(), dims_.end(), [](int64_t dim) { return dim >= 0; });
}

int64_t Shape::size() const { return size(0, rank()); }

int64_t Shape::size(int begin, int end) const {
  if (!has_rank_) return kUnknownDim;
  int64_t product = 1;
  bool known = true;
  for (int axis = begin; axis < end; ++axis) {
    const int64_t extent = dim(axis);
    if (extent == 0) return 0;
    known = known && extent > 0;
    if (known && __builtin_mul_overflow(product, extent, &product)) Fail("shape {} has too many elements", *this);
  }
  return known ? product : kUnknownDim;
}

void Shape::Set(int64_t axis, int64_t dim) {
  if (has_rank_) dims_[Index(axis)] = dim;
}

void Shape::Insert(int axis, int64_t dim) {
  if (has_rank_) dims_.insert(dims_.begin() + NormalizeAxis(axis, rank() + 1), dim);
}

void Shape::Erase(int64_t axis) {
  if (has_rank_) dims_.erase(dims_.begin() + static_cast<ptrdiff_t>(Index(axis)));
}

void Shape::Append(int64_t dim) {
  if (has_rank_) dims_.push_back(dim);
}

Shape Shape::Slice(int begin, int end) const {
  if (!has_rank_) return Unknown();
  const int first = begin < 0 ? begin + rank() : begin;
  const int last = end < 0 ? end + rank() : end;
  Require(0 <= first && first <= last && last <= rank(), "shape {} has too few axes", *this);
  return Shape(std::vector<int64_t>(dims_.begin() + first, dims_.begin() + last));
}

void Shape::FailAxis(int64_t axis) const { Fail("shape {} has no axis {}", *this, axis); }

std::string ToString(const Shape& shape) {
  if (!shape.has_rank()) return "[...]";
  std::string text = "[";
  for (int64_t dim : shape.dims()) {
    if (text.size() > 1) text += ',';
    text += dim == kUnknownDim ? "?" : std::to_string(dim);
  }
  return text + ']';
}

std::string ListText(std::span<const int64_t> values) {
  std::string text = "[";
  for (int64_t value : values) {
    if (text.size() > 1) text += ',';
    text += std::to_string(value);
  }
  return text + ']';
}

Shape operator+(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::Unknown();
  std::vector<int64_t> dims = a.dims();
  dims.insert(dims.end(), b.dims().begin(), b.dims().end());
  return Shape(std::move(dims));
}

bool Compatible(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return true;
  return std::equal(a.dims().begin(), a.dims().end(), b.dims().begin(), b.dims().end(),
                    [](int64_t x, int64_t y) { return Compatible(x, y); });
}

int64_t MergeDims(int64_t a, int64_t b, std::string_view what) {
  Require(Compatible(a, b), "{} differ: {} and {}", what, a, b);
  return a == kUnknownDim ? b : a;
}

Shape MergeShapes(const Shape& a, const Shape& b, std::string_view what) {
  Require(Compatible(a, b), "{} differ: {} and {}", what, a, b);
  if (!a.has_rank()) return b;
  Shape merged = a;
  for (int axis = 0; axis < b.rank(); ++axis) {
    if (a[axis] == kUnknownDim) merged.Set(axis, b[axis]);
  }
  return merged;
}

Shape CommonShape(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) return Shape::Unknown();
  Shape common = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis]) common.Set(axis, kUnknownDim);
  }
  return common;
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::Unknown();
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    const int64_t x = a[-back];
    const int64_t y = b[-back];
    Require(x == 1 || y == 1 || Compatible(x, y), "shapes {} and {} cannot be broadcast together", a, b);
    result.Set(-back, x == 1 || (x == kUnknownDim && y != 1) ? y : x);
  }
  return result;
}

int64_t AddDims(int64_t a, int64_t b) {
  if (a == kUnknownDim || b == kUnknownDim) return kUnknownDim;
  int64_t sum = 0;
  Require(!__builtin_add_overflow(a, b, &sum), "a dimension of {} + {} is too large", a, b);
  return sum;
}

int64_t MultiplyDims(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (a == kUnknownDim || b == kUnknownDim) return kUnknownDim;
  int64_t product = 0;
  Require(!__builtin_mul_overflow(a, b, &product), "a dimension of {} * {} is too large", a, b);
  return product;
}

int NormalizeAxis(int64_t axis, int rank) {
  Require(-rank <= axis && axis < rank, "axis {} is outside [{}, {})", axis, -rank, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int64_t> StridesOf(const Shape& shape) {
  std::vector<int64_t> strides(shape.dims().size(), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis) strides[axis - 1] = MultiplyDims(strides[axis], shape[axis]);
  return strides;
}

}  // namespace tensorctl
