// The shape of a tensor, of which the rank or any dimension may be unknown, and the arithmetic that
// shape inference does on them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "lib/base/error.h"

namespace tensorctl {

inline constexpr int64_t kUnknownDim = -1;
inline constexpr int kMaxRank = 254;  // TensorFlow's own limit.

class Shape {
 public:
  Shape() = default;  // A scalar.
  Shape(std::initializer_list<int64_t> dims) : dims_(dims) {}
  explicit Shape(std::vector<int64_t> dims) : dims_(std::move(dims)) {}

  static Shape Unknown();
  static Shape OfRank(int64_t rank);  // Every dimension is unknown.

  bool has_rank() const { return has_rank_; }
  int rank() const { return has_rank_ ? static_cast<int>(dims_.size()) : -1; }
  bool is_known() const;  // The rank and every dimension.

  // Empty when the rank is unknown.
  const std::vector<int64_t>& dims() const { return dims_; }

  // A negative axis counts from the end. Unknown when the rank is; an axis past the rank is bad input.
  int64_t dim(int64_t axis) const { return has_rank_ ? dims_[Index(axis)] : kUnknownDim; }
  int64_t operator[](int64_t axis) const { return dim(axis); }

  // The number of elements, or kUnknownDim. One that overflows is bad input.
  int64_t size() const;
  // The same over the axes in [begin, end).
  int64_t size(int begin, int end) const;

  // These leave a shape of unknown rank as it is.
  void Set(int64_t axis, int64_t dim);
  void Insert(int axis, int64_t dim);
  void Erase(int64_t axis);
  void Append(int64_t dim);

  // The axes in [begin, end), or from `begin` on. Negative bounds count from the end.
  Shape Slice(int begin, int end) const;
  Shape Slice(int begin) const { return Slice(begin, rank()); }

  bool operator==(const Shape&) const = default;

 private:
  size_t Index(int64_t axis) const {
    const auto index = static_cast<size_t>(axis < 0 ? axis + rank() : axis);
    if (index >= dims_.size()) FailAxis(axis);
    return index;
  }
  [[noreturn]] void FailAxis(int64_t axis) const;

  std::vector<int64_t> dims_;
  bool has_rank_ = true;
};

// "[?,224,224,3]"; "[]" for a scalar; "[...]" for an unknown rank.
std::string ToString(const Shape& shape);
// "[1,-1,3]": any list of integers, for messages.
std::string ListText(std::span<const int64_t> values);

// The axes of `a`, then those of `b`.
Shape operator+(const Shape& a, const Shape& b);

// Whether one tensor could have both.
constexpr bool Compatible(int64_t a, int64_t b) { return a == b || a == kUnknownDim || b == kUnknownDim; }
bool Compatible(const Shape& a, const Shape& b);

// All that is known from either. Bad input if they disagree: "`what` differ: 3 and 4".
int64_t MergeDims(int64_t a, int64_t b, std::string_view what);
Shape MergeShapes(const Shape& a, const Shape& b, std::string_view what);

// Only what holds for both: the shape of a value that is one or the other.
Shape CommonShape(const Shape& a, const Shape& b);

// NumPy's broadcasting. Bad input if it is impossible.
Shape BroadcastShapes(const Shape& a, const Shape& b);

// Unknown if an operand is. Overflow is bad input.
int64_t AddDims(int64_t a, int64_t b);
int64_t MultiplyDims(int64_t a, int64_t b);

// Maps [-rank, rank) to [0, rank). Any other axis is bad input.
int NormalizeAxis(int64_t axis, int rank);

// Row-major strides, in elements, of a known shape.
std::vector<int64_t> StridesOf(const Shape& shape);

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }

}  // namespace tensorctl

template <>
struct fmt::formatter<tensorctl::Shape> : tensorctl::ToStringFormatter {};
