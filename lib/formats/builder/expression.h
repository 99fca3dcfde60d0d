// Arithmetic on a builder's tensors, for readers that spell a layer out in ops. Each call adds nodes to the builder of
// its first operand, named after their ops.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lib/formats/builder/graph_builder.h"

namespace tensorctl {

struct Expr : BuiltTensor {
  Expr() = default;  // No tensor at all.
  Expr(GraphBuilder& owner, BuiltTensor tensor) : BuiltTensor(std::move(tensor)), builder(&owner) {}

  explicit operator bool() const { return builder != nullptr; }
  int rank() const;  // Unsupported if it is not known.

  GraphBuilder* builder = nullptr;
};

using Exprs = std::vector<Expr>;
using Ints = std::vector<int64_t>;

Exprs ApplyAll(std::string_view op, const Exprs& inputs, AttrMap attrs = {});
Expr Apply(std::string_view op, const Exprs& inputs, AttrMap attrs = {});  // The first output.
// For an op that has no output. Returns the node's name.
std::string ApplyForEffect(std::string_view op, const Exprs& inputs);
Expr After(const Expr& x, std::vector<std::string> nodes);  // The same tensor, once these have run.
Exprs ExprsOf(GraphBuilder& builder, const BuiltTensors& tensors);

// Constants in the builder of `beside`. Integers are int32.
Expr ConstantBeside(const Expr& beside, const Tensor& value);
Expr IntBeside(const Expr& beside, int64_t value);
Expr IntsBeside(const Expr& beside, const Ints& values);
Expr ScalarLike(const Expr& x, double value);

// The operands of these have one dtype, which a number takes.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator+(const Expr& a, double b);
Expr operator-(const Expr& a, double b);
Expr operator*(const Expr& a, double b);
Expr operator/(const Expr& a, double b);
Expr ApplyWith(std::string_view op, const Expr& x, double number);
Expr Clip(const Expr& x, double lowest, double highest);
Expr Gelu(const Expr& x, bool is_approximate);
Expr Prelu(const Expr& x, const Expr& slope);
Expr Select(const Expr& condition, const Expr& x, const Expr& otherwise);
Expr Select(const Expr& condition, const Expr& x, double otherwise);
Expr CastTo(const Expr& x, DType dtype);

// A length: a number where it is known, and else an int32 scalar that a run computes.
struct Extent {
  Extent(int64_t number) : known(number) {}
  Extent(const Expr& scalar);

  bool is_known() const { return !computed; }
  Expr Beside(const Expr& beside) const { return computed ? computed : IntBeside(beside, known); }

  int64_t known = kUnknownDim;
  Expr computed;
};

using Extents = std::vector<Extent>;

Extent operator+(const Extent& a, const Extent& b);
Extent operator-(const Extent& a, const Extent& b);
Extent operator*(const Extent& a, const Extent& b);
Extent operator/(const Extent& a, const Extent& b);  // Rounds down.
Extent Smaller(const Extent& a, const Extent& b);
Extent Larger(const Extent& a, const Extent& b);

Extent ExtentOf(const Expr& x, int64_t axis);
Extents ExtentsOf(const Expr& x);
Expr VectorOf(const Expr& beside, const Extents& extents);
Expr CountTo(const Expr& beside, const Extent& end);       // 0, 1 and so on, without the end.
Expr PairsOf(const Expr& beside, const Extents& extents);  // A matrix of two columns.

// In these a negative axis counts from the end.
Expr Reshape(const Expr& x, const Extents& shape);
Expr Transpose(const Expr& x, const Ints& permutation);
Expr MoveAxis(const Expr& x, int64_t from, int64_t to);
Expr ExpandDims(const Expr& x, int64_t axis);
Expr Squeeze(const Expr& x, int64_t axis);
Expr Reverse(const Expr& x, const Ints& axes);
Expr Concat(const Exprs& parts, int64_t axis);
Exprs Split(const Expr& x, int64_t count, int64_t axis);
Expr SliceAxis(const Expr& x, int64_t axis, const Extent& begin, const Extent& size);  // A size of -1 is the rest.
Expr Gather(const Expr& x, const Expr& indexes, int64_t axis, AttrMap attrs = {});
Expr RepeatElements(const Expr& x, int64_t times, int64_t axis);
Expr Reduce(std::string_view op, const Expr& x, const Ints& axes, bool keeps_dims);
// `amounts` are before and after, for each axis from `first_axis` on.
Expr PadAxes(const Expr& x, int first_axis, const Extents& amounts, double value = 0);
// The last axis of `x` times a matrix.
Expr MatMulLast(const Expr& x, const Expr& matrix);
// The same tensor, with a check where its rank is not known.
Expr WithRank(const Expr& x, int rank);
Ints AxesFrom(int first, int end);
// A window's strides or sizes as its op takes them, with 1 for the batch and the channels.
Attr WithBatchAndChannels(Ints values);

}  // namespace tensorctl
