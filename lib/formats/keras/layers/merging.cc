// Layers that make one tensor of several.
#include <algorithm>

#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/layers/normalization.h"

namespace tensorctl::keras {
namespace {

// From here on a step counts if any input has it, and some merges leave masked values out.
constexpr Release kMergesAroundMasks = {3, 4};

bool HasMask(const KerasTensor& x) { return !!x.mask; }

// Of one dtype. With `aligns`, of one rank too: axes are added after the batch's.
KerasTensors MergedInputs(LayerCall& call, bool aligns) {
  KerasTensors inputs = call.Inputs();

  int rank = 0;
  for (const KerasTensor& x : inputs) rank = std::max(rank, x.shape().rank());
  const bool is_mixed = std::ranges::count(inputs, inputs[0].dtype(), &Expr::dtype) != std::ssize(inputs);
  for (KerasTensor& x : inputs) {
    if (is_mixed) x = {CastTo(x, call.dtype()), x.mask};
    while (aligns && x.shape().rank() > 0 && x.rank() < rank) x = {ExpandDims(x, 1), x.mask};
  }
  return inputs;
}

// The releases of Keras 3 before that lose the masks of a list of tensors.
bool LosesMasks(LayerCall& call) { return call.release().major == 3 && call.release() < kMergesAroundMasks; }

Expr MergedMask(LayerCall& call, const KerasTensors& inputs) {
  const bool is_union = call.release() >= kMergesAroundMasks;
  if (LosesMasks(call) || (is_union && !std::ranges::all_of(inputs, HasMask))) return {};
  Expr mask;
  for (const KerasTensor& x : inputs) {
    if (x.mask) mask = mask ? Apply(is_union ? "LogicalOr" : "LogicalAnd", {mask, x.mask}) : x.mask;
  }
  return mask;
}

KerasTensor MergeElements(LayerCall& call, std::string_view op) {
  const KerasTensors inputs = MergedInputs(call, true);
  Expr y;
  for (const KerasTensor& x : inputs) y = y ? Apply(op, {y, x}) : Expr(x);
  return {y, MergedMask(call, inputs)};
}

KerasTensor Average(LayerCall& call) {
  const KerasTensor sum = MergeElements(call, "AddV2");
  return {sum / static_cast<double>(call.Inputs().size()), sum.mask};
}

KerasTensors LowerMultiply(LayerCall& call) {
  const KerasTensors inputs = MergedInputs(call, true);
  if (call.release() < kMergesAroundMasks || std::ranges::none_of(inputs, HasMask)) return MergeElements(call, "Mul");
  Expr y;
  for (const KerasTensor& x : inputs) {
    const Expr factor = x.mask ? Select(ExpandDims(x.mask, -1), x, 1) : Expr(x);
    y = y ? y * factor : factor;
  }
  const Expr mask = MergedMask(call, inputs);
  return KerasTensor(mask ? Select(ExpandDims(mask, -1), y, 0) : y, mask);
}

KerasTensors LowerExtremum(LayerCall& call) {
  if (call.release() < kMergesAroundMasks) return MergeElements(call, call.row().op);
  const KerasTensors inputs = MergedInputs(call, true);
  KerasTensor y = inputs[0];
  for (const KerasTensor& next : std::span(inputs).subspan(1)) {
    const Expr x = next.mask ? Select(ExpandDims(next.mask, -1), next, y) : Expr(next);
    const Expr kept = y.mask ? Select(ExpandDims(y.mask, -1), y, x) : Expr(y);
    y = {Apply(call.row().op, {kept, x}), MergedMask(call, {y, next})};
  }
  return y;
}

KerasTensor Concatenate(LayerCall& call, int64_t axis) {
  const KerasTensors inputs = MergedInputs(call, false);
  const Expr y = Concat({inputs.begin(), inputs.end()}, axis);
  if (LosesMasks(call) || std::ranges::none_of(inputs, HasMask)) return y;
  Exprs masks;
  for (const KerasTensor& x : inputs) {
    const Expr everywhere = CastTo(Apply("OnesLike", {x}), DType::kBool);
    const bool lacks_axis = x.mask && x.mask.shape().rank() < x.shape().rank();
    masks.push_back(!x.mask ? everywhere
                            : Apply("LogicalAnd", {lacks_axis ? ExpandDims(x.mask, -1) : x.mask, everywhere}));
  }
  return {y, Reduce(call.release() >= kMergesAroundMasks ? "Any" : "All", Concat(masks, axis), {-1}, false)};
}

// The result has the batch's axis, the other axes of `x` and then those of `y`, or else one of length 1.
Expr BatchDot(const Expr& x, const Expr& y, const Ints& axes) {
  std::string terms[2];
  std::string result = "a";
  char letter = 'c';
  for (const int side : {0, 1}) {
    const int rank = (side == 0 ? x : y).rank();
    Require(rank <= 12, "its input has rank {}", rank);
    const int summed = NormalizeAxis(axes[side], rank);
    for (int axis = 0; axis < rank; ++axis) {
      terms[side] += axis == summed ? 'b' : axis == 0 ? 'a' : letter++;
      if (axis != summed && axis != 0) result += terms[side].back();
    }
  }
  const Expr dot = Apply("Einsum", {x, y}, {{"equation", fmt::format("{},{}->{}", terms[0], terms[1], result)}});
  return result.size() == 1 ? ExpandDims(dot, 1) : dot;
}

struct DotOperands {
  DotOperands(LayerCall& call, std::string_view key) : inputs(MergedInputs(call, false)), axes(call.IntList(key)) {
    if (axes.size() == 1) axes.push_back(axes[0]);
    Require(inputs.size() == 2 && axes.size() == 2, "it takes two inputs and two axes");
  }

  KerasTensors inputs;
  Ints axes;
};

KerasTensors LowerDot(LayerCall& call) {
  DotOperands dot(call, "axes");
  for (const int side : {0, 1}) {
    const double least = call.release().major < 3 ? 1e-12 : kKerasEpsilon * kKerasEpsilon;
    if (call.Bool("normalize")) dot.inputs[side] = ScaleToUnitLength(dot.inputs[side], {dot.axes[side]}, least);
  }
  return BatchDot(dot.inputs[0], dot.inputs[1], dot.axes);
}

// Keras 1 has one layer for them all.
KerasTensors LowerMerge(LayerCall& call) {
  if (call.String("mode_type", "raw") != "raw") FailUnsupported("its mode is Python code, which is never run");
  call.Ignore(
      {"concat_axis", "dot_axes", "output_shape", "output_shape_type", "output_mask", "output_mask_type", "arguments"});
  constexpr std::string_view kElementwiseModes[] = {"AddV2", "Mul", "Maximum"};
  const int mode = call.Choice("mode", {"sum", "mul", "max", "ave", "concat", "dot", "cos"});
  if (mode < std::ssize(kElementwiseModes)) return MergeElements(call, kElementwiseModes[mode]);
  const std::string name = call.String("mode");
  if (name == "ave") return Average(call);
  if (name == "concat") return Concatenate(call, call.Int("concat_axis", -1));
  const DotOperands dot(call, "dot_axes");
  const auto product = [&](int a, int b) { return BatchDot(dot.inputs[a], dot.inputs[b], dot.axes); };
  if (name == "dot") return product(0, 1);
  return ExpandDims(product(0, 1) / ApplyWith("Maximum", Apply("Sqrt", {product(0, 0) * product(1, 1)}), kKerasEpsilon),
                    1);
}

constexpr LayerDef kMergingLayers[] = {
    {"Add", [](LayerCall& call) -> KerasTensors { return MergeElements(call, "AddV2"); }},
    {"Subtract", [](LayerCall& call) -> KerasTensors { return MergeElements(call, "Sub"); }},
    {"Average", [](LayerCall& call) -> KerasTensors { return Average(call); }},
    {"Multiply", LowerMultiply},
    {"Maximum", LowerExtremum, 0, 0, "Maximum"},
    {"Minimum", LowerExtremum, 0, 0, "Minimum"},
    {"Concatenate", [](LayerCall& call) -> KerasTensors { return Concatenate(call, call.Int("axis", -1)); }},
    {"Dot", LowerDot},
    {"Merge", LowerMerge},
};

}  // namespace

std::span<const LayerDef> MergingLayers() { return kMergingLayers; }

}  // namespace tensorctl::keras
