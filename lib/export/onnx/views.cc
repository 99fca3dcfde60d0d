// Ops that change a tensor's shape or the order of its axes, or take a part of it.
#include <algorithm>
#include <numeric>

#include "lib/export/onnx/onnx_target.h"

namespace tensorctl::exporter::to_onnx {
namespace {

constexpr int64_t kPastEnd = std::numeric_limits<int64_t>::max();

// It adds nothing: whatever needs the elements in place does.
Values LowerTranspose(LoweringCall& call) {
  Ints permutation = call.IntsAt(1);
  const int rank = static_cast<int>(permutation.size());
  for (int64_t& axis : permutation) axis = NormalizeAxis(axis, rank);
  Value x = call.Laid(0);
  if (x.order.empty()) x.order = AxesFrom(0, rank);
  for (int64_t& axis : x.order) axis = std::ranges::find(permutation, axis) - permutation.begin();
  if (std::ranges::is_sorted(x.order)) x.order.clear();
  return {x};
}

Values LowerReshape(LoweringCall& call) {
  const Shape& shape = call.out().shape;
  const Value x = call.Laid(0);
  if (const std::optional<Ints> order = x.order.empty() ? std::nullopt : OrderAfterReshape(x, call.shape(), shape))
    return {{Reshaped(call, x.id, Permuted(shape, *order).dims()), *order}};
  if (const std::optional<Ints> dims = FixedReshape(shape)) return {Reshaped(call, call.Input(0), *dims)};
  const TensorId given = call.InputAs(1, DType::kInt64);
  // Otherwise a 0 would stand for the input's own length.
  const AttrMap attrs = call.target().opset >= 14 ? AttrMap{{"allowzero", int64_t{1}}} : AttrMap();
  return {call.Emit("Reshape", {call.Input(0), call.rank(1) == 0 ? Unsqueezed(call, given, {0}) : given}, attrs)};
}

Values LowerExpandDims(LoweringCall& call) {
  const Value x = call.Laid(0);
  if (x.order.empty()) return {Unsqueezed(call, x.id, {call.IntsAt(1)[0]})};
  const int axis = NormalizeAxis(call.IntsAt(1)[0], call.rank() + 1);
  Value result(kAbsent, OrderWith(x.order, axis));
  result.id = Unsqueezed(call, x.id, {AxisIn(result, axis)});
  return {result};
}

Values LowerSqueeze(LoweringCall& call) {
  Ints axes = call.attrs().Ints("squeeze_dims");
  if (axes.empty() && !call.shape().is_known()) return {call.Emit("Squeeze", {call.Input(0)})};
  for (int axis = 0; call.attrs().Ints("squeeze_dims").empty() && axis < call.rank(); ++axis) {
    if (call.shape()[axis] == 1) axes.push_back(axis);
  }
  for (int64_t& axis : axes) axis = call.shape().has_rank() ? NormalizeAxis(axis, call.rank()) : axis;
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  const Value x = call.Laid(0);
  return {{Squeezed(call, x.id, AxesIn(x, axes)), OrderWithout(x.order, axes)}};
}

Values LowerShape(LoweringCall& call) {
  const Value x = call.Laid(0);
  const TensorId shape = x.order.empty() ? call.EmitAs({DType::kInt64}, "Shape", {x.id})
                                         : LengthsOf(call, x.id, AxesIn(x, AxesFrom(0, call.rank())));
  return {call.CastTo(shape, call.out().dtype)};
}

// Those elements of an input, with another number where one is given.
TensorId BoundsOf(LoweringCall& call, int input, const Ints& positions, const PartialInts& replacements) {
  const PartialInts known = call.in(input).KnownElements().value_or(PartialInts(kMaxRank));
  Ints fixed;
  Ints is_computed;
  for (size_t k = 0; k < positions.size(); ++k) {
    const std::optional<int64_t> number = replacements[k] ? replacements[k] : known[positions[k]];
    fixed.push_back(number.value_or(0));
    is_computed.push_back(number ? 0 : 1);
  }
  if (std::ranges::count(is_computed, 1) == 0) return Int64s(call, fixed);
  const TensorId given = call.Emit("Gather", {call.InputAs(input, DType::kInt64), Int64s(call, positions)});
  if (std::ranges::count(is_computed, 0) == 0) return given;
  return call.EmitAs({DType::kInt64}, "Where", {call.Constant(is_computed, DType::kBool), given, Int64s(call, fixed)});
}

bool IsPlainSlice(const NodeView& view, const Target& /*target*/) {
  return view.attrs().Int("ellipsis_mask") == 0 && view.attrs().Int("new_axis_mask") == 0;
}

Values LowerStridedSlice(LoweringCall& call) {
  const auto has = [&](const char* mask, int64_t axis) { return (call.attrs().Int(mask) >> axis & 1) != 0; };
  const Ints strides = call.IntsAt(3);
  Ints axes;
  Ints picked;
  Ints steps;
  PartialInts begins;
  PartialInts ends;
  for (int64_t axis = 0; axis < std::ssize(strides); ++axis) {
    if (has("shrink_axis_mask", axis)) {
      picked.push_back(axis);
    } else if (!has("begin_mask", axis) || !has("end_mask", axis) || strides[axis] != 1) {
      const bool is_forward = strides[axis] > 0;
      axes.push_back(axis);
      steps.push_back(strides[axis]);
      begins.push_back(has("begin_mask", axis) ? std::optional(is_forward ? 0 : kPastEnd) : std::nullopt);
      ends.push_back(has("end_mask", axis) ? std::optional(is_forward ? kPastEnd : -kPastEnd) : std::nullopt);
    }
  }
  Value x = call.Laid(0);
  if (!axes.empty()) {
    x.id = call.Emit("Slice", {x.id, BoundsOf(call, 1, axes, begins), BoundsOf(call, 2, axes, ends),
                               Int64s(call, AxesIn(x, axes)), Int64s(call, steps)});
  }
  const PartialInts known = call.in(1).KnownElements().value_or(PartialInts(strides.size()));
  for (auto axis = picked.rbegin(); axis != picked.rend(); ++axis) {
    const TensorId index =
        known[*axis] ? call.Constant(Tensor::Scalar(*known[*axis]))
                     : call.Emit("Gather", {call.InputAs(1, DType::kInt64), call.Constant(Tensor::Scalar(*axis))});
    x = {call.Emit("Gather", {x.id, index}, {{"axis", AxisIn(x, *axis)}}), OrderWithout(x.order, {*axis})};
  }
  return {x};
}

// A size of -1 takes the rest.
Values LowerSlice(LoweringCall& call) {
  const int rank = call.out().shape.has_rank() ? call.out().shape.rank() : call.rank();
  const Value x = call.Laid(0);
  const PartialInts begins = call.in(1).KnownElements().value_or(PartialInts(rank));
  const PartialInts sizes = call.in(2).KnownElements().value_or(PartialInts(rank));
  Ints axes;
  Ints ends;
  for (int axis = 0; axis < rank; ++axis) {
    if (begins[axis] == 0 && sizes[axis] == -1) continue;
    axes.push_back(axis);
    if (sizes[axis] == -1 || (begins[axis] && sizes[axis]))
      ends.push_back(sizes[axis] == -1 ? kPastEnd : *begins[axis] + *sizes[axis]);
  }
  if (axes.empty()) return {x};
  const TensorId starts = BoundsOf(call, 1, axes, PartialInts(axes.size()));
  TensorId stops = Int64s(call, ends);
  if (ends.size() < axes.size()) {
    const TensorId counts = BoundsOf(call, 2, axes, PartialInts(axes.size()));
    const TensorId is_open = call.EmitAs({DType::kBool}, "Less", {counts, Int64s(call, {0})});
    stops =
        call.EmitAs({DType::kInt64}, "Where", {is_open, Int64s(call, {kPastEnd}), call.Emit("Add", {starts, counts})});
  }
  return {{call.Emit("Slice", {x.id, starts, stops, Int64s(call, AxesIn(x, axes))}), x.order}};
}

Values LowerReverse(LoweringCall& call) {
  const Value x = call.Laid(0);
  const Ints axes = AxesIn(x, call.IntsAt(1));
  if (axes.empty()) return {x};
  const TensorId back = Int64s(call, Ints(axes.size(), -1));
  return {{call.Emit("Slice", {x.id, back, Int64s(call, Ints(axes.size(), -kPastEnd)), Int64s(call, axes), back}),
           x.order}};
}

Values SplitAlong(LoweringCall& call, const Value& x, int64_t axis, TensorId sizes) {
  TargetNode split{"Split", {x.id}, {}, {{"axis", AxisIn(x, axis)}}};
  if (sizes != kAbsent) split.inputs.push_back(sizes);
  if (sizes == kAbsent && call.target().opset >= 18) split.attrs.Set("num_outputs", int64_t{call.output_count()});
  const std::vector<TensorInfo> results(call.output_count(), {call.out().dtype});
  Values parts;
  for (const TensorId part : call.EmitAll(results, std::move(split))) parts.emplace_back(part, x.order);
  return parts;
}

Values LowerSplitV(LoweringCall& call) {
  const Value x = call.Laid(0);
  const int64_t axis = call.IntsAt(2)[0];
  Ints sizes = call.IntsAt(1);
  const auto rest = std::ranges::find(sizes, -1);
  if (rest == sizes.end()) return SplitAlong(call, x, axis, Int64s(call, sizes));
  *rest = 0;
  *rest = -std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
  if (call.shape()[axis] != kUnknownDim) {
    *rest += call.shape()[axis];
    return SplitAlong(call, x, axis, Int64s(call, sizes));
  }
  Ints is_rest(sizes.size());
  is_rest[rest - sizes.begin()] = 1;
  const TensorId length = call.Emit("Mul", {LengthsOf(call, x.id, {AxisIn(x, axis)}), Int64s(call, is_rest)});
  return SplitAlong(call, x, axis, call.Emit("Add", {length, Int64s(call, sizes)}));
}

Values LowerUnpack(LoweringCall& call) {
  const Value x = call.Laid(0);
  const int64_t axis = call.attrs().Int("axis");
  Values parts(call.output_count());
  for (int k = 0; k < call.output_count(); ++k) {
    const TensorId index = call.Constant(Tensor::Scalar(int64_t{k}));
    parts[k] = {call.Emit("Gather", {x.id, index}, {{"axis", AxisIn(x, axis)}}), OrderWithout(x.order, {axis})};
  }
  return parts;
}

constexpr LoweringRow kOps[] = {
    {"Identity", LowerUnchanged},
    {"EnsureShape", LowerUnchanged},
    {"Transpose", LowerTranspose},
    {"Reshape", LowerReshape},
    {"ExpandDims", LowerExpandDims},
    {"Squeeze", LowerSqueeze},
    {"Shape", LowerShape},
    {"StridedSlice", LowerStridedSlice, "", IsPlainSlice},
    {"Slice", LowerSlice},
    {"ReverseV2", LowerReverse},
    {"Split", [](LoweringCall& call) { return SplitAlong(call, call.Laid(1), call.IntsAt(0)[0], kAbsent); }},
    {"SplitV", LowerSplitV},
    {"Unpack", LowerUnpack},
};

}  // namespace

std::span<const LoweringRow> ViewRows() { return kOps; }

}  // namespace tensorctl::exporter::to_onnx
