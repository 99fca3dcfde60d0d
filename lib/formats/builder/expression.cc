#include "lib/formats/builder/expression.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "lib/base/cast.h"
#include "lib/base/place.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

int32_t ToInt32(int64_t value) {
  Require(std::in_range<int32_t>(value), "{} is too large for a size or an index", value);
  return static_cast<int32_t>(value);
}

NodeSpec SpecOf(std::string_view op, const Exprs& inputs, AttrMap attrs) {
  const OpDef* row = FindOp(op);
  if (row == nullptr) Fail(ErrorKind::kInternal, "there is no op {}", op);
  Require(!inputs.empty() && std::ranges::all_of(inputs, &Expr::builder), "{} lacks an input", op);
  return {inputs[0].builder->UniqueName(op), row, {inputs.begin(), inputs.end()}, std::move(attrs)};
}

template <class Fold>
Extent CombineExtents(std::string_view op, const Extent& a, const Extent& b, Fold fold) {
  if (a.is_known() && b.is_known()) return fold(int64_t{ToInt32(a.known)}, int64_t{ToInt32(b.known)});
  const Expr& beside = a.computed ? a.computed : b.computed;
  return Apply(op, {a.Beside(beside), b.Beside(beside)});
}

}  // namespace

int Expr::rank() const {
  if (!shape().has_rank()) FailUnsupported("the rank of its input is not known");
  return shape().rank();
}

Exprs ExprsOf(GraphBuilder& builder, const BuiltTensors& tensors) {
  Exprs exprs;
  for (const BuiltTensor& tensor : tensors) exprs.emplace_back(builder, tensor);
  return exprs;
}

Exprs ApplyAll(std::string_view op, const Exprs& inputs, AttrMap attrs) {
  NodeSpec spec = SpecOf(op, inputs, std::move(attrs));
  GraphBuilder& builder = *inputs[0].builder;
  return ExprsOf(builder, At(op, [&] { return builder.AddNode(std::move(spec)); }));
}

std::string ApplyForEffect(std::string_view op, const Exprs& inputs) {
  const NodeSpec spec = SpecOf(op, inputs, {});
  At(op, [&] { inputs[0].builder->AddNode(spec); });
  return spec.name;
}

Expr After(const Expr& x, std::vector<std::string> nodes) {
  if (nodes.empty()) return x;
  NodeSpec spec = SpecOf("Identity", {x}, {});
  spec.after = std::move(nodes);
  return {*x.builder, x.builder->AddNode(std::move(spec))[0]};
}

Expr Apply(std::string_view op, const Exprs& inputs, AttrMap attrs) {
  Exprs outputs = ApplyAll(op, inputs, std::move(attrs));
  Require(!outputs.empty(), "{} has no output", op);
  return std::move(outputs[0]);
}

Expr ConstantBeside(const Expr& beside, const Tensor& value) {
  Require(!!beside, "it lacks an input");
  return {*beside.builder, beside.builder->AddConstant("Const", value)};
}

Expr IntBeside(const Expr& beside, int64_t value) { return ConstantBeside(beside, Tensor::Scalar(ToInt32(value))); }

Expr IntsBeside(const Expr& beside, const Ints& values) {
  std::vector<int32_t> narrow(values.size());
  std::ranges::transform(values, narrow.begin(), ToInt32);
  return ConstantBeside(beside, Tensor::Vector(std::move(narrow)));
}

Expr ScalarLike(const Expr& x, double value) {
  Require(kPlainTypes.contains(x.dtype()), "it needs numbers, not {}", x.dtype());
  return ConstantBeside(x, Cast(Tensor::Scalar(value), x.dtype()));
}

Expr operator+(const Expr& a, const Expr& b) { return Apply("AddV2", {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return Apply("Sub", {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return Apply("Mul", {a, b}); }
Expr operator/(const Expr& a, const Expr& b) { return Apply("RealDiv", {a, b}); }
Expr operator+(const Expr& a, double b) { return b == 0 ? a : a + ScalarLike(a, b); }
Expr operator-(const Expr& a, double b) { return b == 0 ? a : a - ScalarLike(a, b); }
Expr operator*(const Expr& a, double b) { return b == 1 ? a : a * ScalarLike(a, b); }
Expr operator/(const Expr& a, double b) { return b == 1 ? a : a / ScalarLike(a, b); }

Expr ApplyWith(std::string_view op, const Expr& x, double number) { return Apply(op, {x, ScalarLike(x, number)}); }

Expr Clip(const Expr& x, double lowest, double highest) {
  return ApplyWith("Maximum", ApplyWith("Minimum", x, highest), lowest);
}

Expr Gelu(const Expr& x, bool is_approximate) {
  if (!is_approximate) return x * 0.5 * (Apply("Erf", {x / std::numbers::sqrt2}) + 1);
  return x * 0.5 * (Apply("Tanh", {(x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)}) + 1);
}

Expr Prelu(const Expr& x, const Expr& slope) { return Apply("Relu", {x}) + ApplyWith("Minimum", x, 0) * slope; }

Expr Select(const Expr& condition, const Expr& x, const Expr& otherwise) {
  return Apply("SelectV2", {condition, x, otherwise});
}

Expr Select(const Expr& condition, const Expr& x, double otherwise) {
  return Select(condition, x, ScalarLike(x, otherwise));
}

Expr CastTo(const Expr& x, DType dtype) { return x.dtype() == dtype ? x : Apply("Cast", {x}, {{"DstT", dtype}}); }

Extent::Extent(const Expr& scalar) {
  if (scalar.info.value) {
    known = scalar.info.value.ToInt();
  } else {
    computed = CastTo(scalar, DType::kInt32);
  }
}

Extent operator+(const Extent& a, const Extent& b) { return CombineExtents("AddV2", a, b, std::plus<>()); }
Extent operator-(const Extent& a, const Extent& b) { return CombineExtents("Sub", a, b, std::minus<>()); }
Extent operator*(const Extent& a, const Extent& b) { return CombineExtents("Mul", a, b, std::multiplies<>()); }

Extent operator/(const Extent& a, const Extent& b) {
  Require(!b.is_known() || b.known > 0, "a size cannot be divided by {}", b.known);
  return CombineExtents("FloorDiv", a, b, [](int64_t x, int64_t y) { return -CeilDiv(-x, y); });
}

Extent Smaller(const Extent& a, const Extent& b) {
  return CombineExtents("Minimum", a, b, [](int64_t x, int64_t y) { return std::min(x, y); });
}

Extent Larger(const Extent& a, const Extent& b) {
  return CombineExtents("Maximum", a, b, [](int64_t x, int64_t y) { return std::max(x, y); });
}

Extent ExtentOf(const Expr& x, int64_t axis) {
  if (x.shape()[axis] != kUnknownDim) return x.shape()[axis];
  const Expr begin = IntsBeside(x, {axis});
  return Apply("StridedSlice", {Apply("Shape", {x}), begin, IntsBeside(x, {axis + 1}), IntsBeside(x, {1})},
               {{"shrink_axis_mask", int64_t{1}}});
}

Extents ExtentsOf(const Expr& x) {
  Extents extents;
  for (int axis = 0; axis < x.rank(); ++axis) extents.push_back(ExtentOf(x, axis));
  return extents;
}

Expr VectorOf(const Expr& beside, const Extents& extents) {
  if (std::ranges::all_of(extents, &Extent::is_known)) {
    Ints numbers(extents.size());
    std::ranges::transform(extents, numbers.begin(), &Extent::known);
    return IntsBeside(beside, numbers);
  }
  Exprs scalars;
  for (const Extent& extent : extents) scalars.push_back(extent.Beside(beside));
  return Apply("Pack", scalars);
}

Expr CountTo(const Expr& beside, const Extent& end) {
  return Apply("Range", {IntBeside(beside, 0), end.Beside(beside), IntBeside(beside, 1)});
}

Expr PairsOf(const Expr& beside, const Extents& extents) {
  const Expr pairs = Reshape(VectorOf(beside, extents), {-1, 2});
  return pairs.info.value ? ConstantBeside(beside, pairs.info.value) : pairs;
}

Expr Reshape(const Expr& x, const Extents& shape) { return Apply("Reshape", {x, VectorOf(x, shape)}); }

Expr Transpose(const Expr& x, const Ints& permutation) {
  return permutation == AxesFrom(0, x.shape().rank()) ? x : Apply("Transpose", {x, IntsBeside(x, permutation)});
}

Expr MoveAxis(const Expr& x, int64_t from, int64_t to) {
  Ints permutation = AxesFrom(0, x.rank());
  const int moved = NormalizeAxis(from, x.rank());
  permutation.erase(permutation.begin() + moved);
  permutation.insert(permutation.begin() + NormalizeAxis(to, x.rank()), moved);
  return Transpose(x, permutation);
}

Expr ExpandDims(const Expr& x, int64_t axis) { return Apply("ExpandDims", {x, IntBeside(x, axis)}); }
Expr Squeeze(const Expr& x, int64_t axis) { return Apply("Squeeze", {x}, {{"squeeze_dims", AttrList{axis}}}); }
Expr Reverse(const Expr& x, const Ints& axes) { return Apply("ReverseV2", {x, IntsBeside(x, axes)}); }

Expr Concat(const Exprs& parts, int64_t axis) {
  Require(!parts.empty(), "it has nothing to join");
  if (parts.size() == 1) return parts[0];
  Exprs inputs = parts;
  inputs.push_back(IntBeside(parts[0], axis));
  return Apply("ConcatV2", inputs);
}

Exprs Split(const Expr& x, int64_t count, int64_t axis) {
  return ApplyAll("Split", {IntBeside(x, axis), x}, {{"num_split", count}});
}

Expr SliceAxis(const Expr& x, int64_t axis, const Extent& begin, const Extent& size) {
  Extents begins(x.rank(), 0);
  Extents sizes(x.rank(), -1);
  begins[NormalizeAxis(axis, x.rank())] = begin;
  sizes[NormalizeAxis(axis, x.rank())] = size;
  return Apply("Slice", {x, VectorOf(x, begins), VectorOf(x, sizes)});
}

Expr Gather(const Expr& x, const Expr& indexes, int64_t axis, AttrMap attrs) {
  return Apply("GatherV2", {x, indexes, IntBeside(x, axis)}, std::move(attrs));
}

Expr RepeatElements(const Expr& x, int64_t times, int64_t axis) {
  if (times == 1) return x;
  const int at = NormalizeAxis(axis, x.rank());
  Extents shape = ExtentsOf(x);
  shape[at] = shape[at] * times;
  Ints multiples(x.rank() + 1, 1);
  multiples[at + 1] = times;
  return Reshape(Apply("Tile", {ExpandDims(x, at + 1), IntsBeside(x, multiples)}), shape);
}

Expr Reduce(std::string_view op, const Expr& x, const Ints& axes, bool keeps_dims) {
  return Apply(op, {x, IntsBeside(x, axes)}, {{"keep_dims", keeps_dims}});
}

Expr PadAxes(const Expr& x, int first_axis, const Extents& amounts, double value) {
  if (std::ranges::all_of(amounts, [](const Extent& amount) { return amount.known == 0; })) return x;
  Extents all(2 * static_cast<size_t>(first_axis), 0);
  all.insert(all.end(), amounts.begin(), amounts.end());
  all.resize(std::max(all.size(), 2 * static_cast<size_t>(x.rank())), 0);
  const Expr pairs = PairsOf(x, all);
  return value == 0 ? Apply("Pad", {x, pairs}) : Apply("PadV2", {x, pairs, ScalarLike(x, value)});
}

Expr MatMulLast(const Expr& x, const Expr& matrix) {
  if (x.shape().rank() == 1) return Squeeze(Apply("MatMul", {ExpandDims(x, 0), matrix}), 0);
  return Apply(x.shape().rank() == 2 ? "MatMul" : "BatchMatMulV2", {x, matrix});
}

Expr WithRank(const Expr& x, int rank) {
  if (!x.shape().has_rank()) return Apply("EnsureShape", {x}, {{"shape", Shape::OfRank(rank)}});
  Require(x.rank() == rank, "its input is {}, but must have rank {}", x.shape(), rank);
  return x;
}

Ints AxesFrom(int first, int end) {
  Ints axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Attr WithBatchAndChannels(Ints values) {
  values.insert(values.begin(), 1);
  values.push_back(1);
  return Attr::ListOf(values);
}

}  // namespace tensorctl
