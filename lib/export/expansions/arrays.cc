// Ops that move elements.
#include <algorithm>

#include "lib/base/cast.h"
#include "lib/export/expansions/expansion.h"

namespace tensorctl::exporter {
namespace {

Exprs ExpandIdentity(ExpansionCall& call) { return {call[0]}; }

template <int kValue>
Exprs ExpandLike(ExpansionCall& call) {
  if (!kPlainTypes.contains(call.dtype())) FailUnsupported("it cannot be written for {}", call.dtype());
  return {Apply("Fill", {Apply("Shape", {call[0]}), ScalarLike(call[0], kValue)})};
}

Exprs ExpandShapes(ExpansionCall& call) {
  Exprs shapes;
  for (const Expr& x : call.inputs) shapes.push_back(Apply("Shape", {x}, {{"out_type", call.out().dtype}}));
  return shapes;
}

Exprs ExpandSize(ExpansionCall& call) {
  Extent size = 1;
  for (const Extent& extent : ExtentsOf(call[0])) size = size * extent;
  return {CastTo(size.Beside(call[0]), call.out().dtype)};
}

Exprs ExpandOldReverse(ExpansionCall& call) {
  const Tensor is_reversed = call.ConstantAt(1);
  Ints axes;
  for (int64_t axis = 0; axis < is_reversed.size(); ++axis) {
    if (is_reversed.data<bool>()[axis]) axes.push_back(axis);
  }
  return {Reverse(call[0], axes)};
}

Exprs ExpandReverse(ExpansionCall& call) {
  Expr x = call[0];
  for (const int64_t axis : call.AxesAt(1)) x = Reverse(x, {axis});
  return {x};
}

// To a slice that has an entry for every axis, and neither an ellipsis nor new axes.
Exprs ExpandStridedSlice(ExpansionCall& call) {
  const auto has = [&](const char* mask, int64_t i) { return (call.attrs().Int(mask) >> i & 1) != 0; };
  const Ints strides = call.IntsAt(3);
  int skipped = call.rank();
  for (int64_t i = 0; i < std::ssize(strides); ++i)
    skipped -= has("ellipsis_mask", i) || has("new_axis_mask", i) ? 0 : 1;
  Extents begins;
  Extents ends;
  Ints steps;
  Ints new_axes;
  int64_t masks[3] = {};
  int64_t result_rank = 0;
  const auto add = [&](const Extent& begin, const Extent& end, int64_t step, std::array<bool, 3> bits) {
    for (int k = 0; k < 3; ++k) masks[k] |= int64_t{bits[k]} << steps.size();
    begins.push_back(begin);
    ends.push_back(end);
    steps.push_back(step);
    result_rank += bits[2] ? 0 : 1;
  };
  const auto bound = [&](int input, int64_t i) -> Extent {
    const Extent given = ElementOf(call[input], i);
    return given.is_known() ? std::clamp<int64_t>(given.known, -INT32_MAX, INT32_MAX) : given;
  };
  for (int64_t i = 0; i < std::ssize(strides); ++i) {
    if (has("ellipsis_mask", i)) {
      for (; skipped > 0; --skipped) add(0, 0, 1, {true, true, false});
    } else if (has("new_axis_mask", i)) {
      new_axes.push_back(result_rank++);
    } else if (has("shrink_axis_mask", i)) {
      add(bound(1, i), bound(1, i) + 1, 1, {false, false, true});
    } else {
      add(bound(1, i), bound(2, i), strides[i], {has("begin_mask", i), has("end_mask", i), false});
    }
  }
  for (; skipped > 0; --skipped) add(0, 0, 1, {true, true, false});
  Expr x = call[0];
  const bool takes_all =
      (masks[0] & masks[1]) == (int64_t{1} << steps.size()) - 1 && std::ranges::count(steps, 1) == std::ssize(steps);
  if (!takes_all) {
    x = Apply("StridedSlice", {x, VectorOf(x, begins), VectorOf(x, ends), IntsBeside(x, steps)},
              {{"begin_mask", masks[0]}, {"end_mask", masks[1]}, {"shrink_axis_mask", masks[2]}});
  }
  for (const int64_t axis : new_axes) x = ExpandDims(x, axis);
  return {x};
}

Exprs ExpandMirrorPad(ExpansionCall& call) {
  const Ints pads = call.IntsAt(1);
  const int64_t border = call.attrs().String("mode") == "REFLECT" ? 1 : 0;
  Expr x = call[0];
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = pads[2 * axis];
    const int64_t after = pads[2 * axis + 1];
    Exprs parts;
    if (before > 0) parts.push_back(Reverse(SliceAxis(x, axis, border, before), {axis}));
    parts.push_back(x);
    if (after > 0) parts.push_back(Reverse(SliceAxis(x, axis, ExtentOf(x, axis) - (border + after), after), {axis}));
    x = Concat(parts, axis);
  }
  return {x};
}

Exprs ExpandRoll(ExpansionCall& call) {
  const Ints axes = call.IntsAt(2);
  Expr x = call[0];
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Extent length = ExtentOf(x, axes[i]);
    const Expr sources = CountTo(x, length) - ElementOf(call[1], i).Beside(x);
    x = Gather(x, Apply("FloorMod", {sources, length.Beside(x)}), axes[i]);
  }
  return {x};
}

// The axes that are batches are merged with the one that is gathered from.
Exprs ExpandBatchedGather(ExpansionCall& call) {
  const int64_t given = call.attrs().Int("batch_dims");
  const int batches = static_cast<int>(given < 0 ? given + call.rank(1) : given);
  const int axis = NormalizeAxis(call.IntsAt(2)[0], call.rank());
  const Expr x = MoveAxis(call[0], axis, batches);
  const Extents shape = ExtentsOf(x);
  Extent count = 1;
  for (int k = 0; k < batches; ++k) count = count * shape[k];
  Extents offsets_shape(shape.begin(), shape.begin() + batches);
  offsets_shape.resize(call.rank(1), 1);
  const Expr offsets = Reshape(CountTo(x, count) * shape[batches].Beside(x), offsets_shape);
  Extents merged(shape.begin() + batches, shape.end());
  merged[0] = merged[0] * count;
  Expr result = Gather(Reshape(x, merged), CastTo(call[1], DType::kInt32) + offsets, 0);
  for (int k = batches; k < axis; ++k) result = MoveAxis(result, call.rank(1) + k - batches, k);
  return {result};
}

Exprs ExpandOneHot(ExpansionCall& call) {
  const int axis = NormalizeAxis(call.attrs().Int("axis"), call.rank() + 1);
  Extents shape(call.rank() + 1 - axis, 1);
  shape[0] = -1;
  const Expr classes = CastTo(Reshape(CountTo(call[0], call[1]), shape), DType::kInt64);
  return {Select(Apply("Equal", {ExpandDims(CastTo(call[0], DType::kInt64), axis), classes}), call[2], call[3])};
}

// Each element's column less its row.
Expr DiagonalNumbers(const Expr& x, const Extent& rows, const Extent& columns) {
  return ExpandDims(CountTo(x, columns), 0) - ExpandDims(CountTo(x, rows), 1);
}

Exprs ExpandBandPart(ExpansionCall& call) {
  const Expr numbers = DiagonalNumbers(call[0], ExtentOf(call[0], -2), ExtentOf(call[0], -1));
  const auto within = [&](const Expr& distances, const Expr& given) {
    const Expr most = CastTo(given, DType::kInt32);
    return Apply("LogicalOr", {ApplyWith("Less", most, 0), Apply("LessEqual", {distances, most})});
  };
  return {
      Select(Apply("LogicalAnd", {within(Apply("Neg", {numbers}), call[1]), within(numbers, call[2])}), call[0], 0)};
}

void RequireMainDiagonal(const ExpansionCall& call) {
  const bool is_plain =
      call.input_count() == 1 || (call.NumberAt(1) == 0 && call.NumberAt(call.input_count() - 1) == 0 &&
                                  (call.input_count() == 3 || (call.NumberAt(2) == -1 && call.NumberAt(3) == -1)));
  if (!is_plain) FailUnsupported("only the main diagonal, with zeros around it, can be written");
}

Exprs ExpandMatrixDiag(ExpansionCall& call) {
  RequireMainDiagonal(call);
  const Extent length = ExtentOf(call[0], -1);
  return {Select(ApplyWith("Equal", DiagonalNumbers(call[0], length, length), 0), ExpandDims(call[0], -1), 0)};
}

Exprs ExpandMatrixDiagPart(ExpansionCall& call) {
  RequireMainDiagonal(call);
  Extents shape = ExtentsOf(call[0]);
  const Extent columns = shape.back();
  shape.pop_back();
  const Extent rows = std::exchange(shape.back(), shape.back() * columns);
  const Expr positions = CountTo(call[0], Smaller(rows, columns)) * (columns + 1).Beside(call[0]);
  return {Gather(Reshape(call[0], shape), positions, std::ssize(shape) - 1)};
}

Exprs ExpandSetDiag(ExpansionCall& call) {
  if (call.input_count() > 2 && call.NumberAt(2) != 0) FailUnsupported("only the main diagonal can be written");
  const Extent rows = ExtentOf(call[0], -2);
  const Expr diagonal = PadAxes(call[1], call.rank(1) - 1, {0, rows - ExtentOf(call[1], -1)});
  return {Select(ApplyWith("Equal", DiagonalNumbers(call[0], rows, ExtentOf(call[0], -1)), 0), ExpandDims(diagonal, -1),
                 call[0])};
}

template <int kRank, Exprs (*kExpand)(ExpansionCall&)>
Exprs IfOfRank(ExpansionCall& call) {
  if (call.rank() != kRank) FailUnsupported("only its form for matrices can be written");
  return kExpand(call);
}

// Where a length is 1, the other counts, even if that is 0.
Exprs ExpandBroadcastArgs(ExpansionCall& call) {
  const Extent length = Larger(ExtentOf(call[0], 0), ExtentOf(call[1], 0));
  const auto widened = [&](const Expr& shape) { return PadAxes(shape, 0, {length - ExtentOf(shape, 0), 0}, 1); };
  const Expr first = widened(call[0]);
  return {Select(ApplyWith("Equal", first, 1), widened(call[1]), first)};
}

constexpr Expansion kOps[] = {
    {"StopGradient", ExpandIdentity},
    {"PreventGradient", ExpandIdentity},
    {"DebugGradientIdentity", ExpandIdentity},
    {"Snapshot", ExpandIdentity},
    {"DeepCopy", ExpandIdentity},
    {"GuaranteeConst", ExpandIdentity},
    {"PlaceholderWithDefault", ExpandIdentity},
    {"CheckNumerics", ExpandIdentity},
    {"CheckNumericsV2", ExpandIdentity},
    {"Print", ExpandIdentity},
    {"LoopCond", ExpandIdentity},
    {"ZerosLike", ExpandLike<0>},
    {"OnesLike", ExpandLike<1>},
    {"ShapeN", ExpandShapes},
    {"Size", ExpandSize},
    {"Concat",
     [](ExpansionCall& call) -> Exprs {
       return {Concat({call.inputs.begin() + 1, call.inputs.end()}, call.IntsAt(0)[0])};
     }},
    {"Gather", [](ExpansionCall& call) -> Exprs { return {Gather(call[0], call[1], 0)}; }},
    {"GatherV2", ExpandBatchedGather},
    {"TopK",
     [](ExpansionCall& call) {
       return ApplyAll("TopKV2", {call[0], IntBeside(call[0], call.attrs().Int("k"))});
     }},
    {"Reverse", ExpandOldReverse},
    {"ReverseV2", ExpandReverse},
    {"StridedSlice", ExpandStridedSlice},
    {"MirrorPad", ExpandMirrorPad},
    {"Roll", ExpandRoll},
    {"OneHot", ExpandOneHot},
    {"MatrixBandPart", ExpandBandPart},
    {"MatrixDiag", ExpandMatrixDiag},
    {"MatrixDiagV2", ExpandMatrixDiag},
    {"MatrixDiagV3", ExpandMatrixDiag},
    {"MatrixDiagPart", ExpandMatrixDiagPart},
    {"MatrixDiagPartV2", ExpandMatrixDiagPart},
    {"MatrixDiagPartV3", ExpandMatrixDiagPart},
    {"MatrixSetDiag", ExpandSetDiag},
    {"MatrixSetDiagV2", ExpandSetDiag},
    {"MatrixSetDiagV3", ExpandSetDiag},
    {"Diag", IfOfRank<1, ExpandMatrixDiag>},
    {"DiagPart", IfOfRank<2, ExpandMatrixDiagPart>},
    {"BroadcastArgs", ExpandBroadcastArgs},
};

}  // namespace

std::span<const Expansion> ArrayExpansions() { return kOps; }

}  // namespace tensorctl::exporter
