// Elementwise ops and reductions.
#include <algorithm>

#include "lib/export/idioms/layer_norm.h"
#include "lib/export/onnx/onnx_target.h"
#include "lib/passes/channels.h"

namespace tensorctl::exporter::to_onnx {
namespace {

using Spelling = FunctionRef<TensorId(const TensorIds&)>;

Values Elementwise(LoweringCall& call, Spelling spell) {
  const Operands operands = InCommonOrder(call, call.input_count());
  return {{spell(operands.ids), operands.order}};
}

Values WithAttrs(LoweringCall& call, const AttrMap& attrs) {
  return Elementwise(call, [&](const TensorIds& x) { return call.EmitAs({call.out().dtype}, call.op(), x, attrs); });
}

Values LowerPointwise(LoweringCall& call) { return WithAttrs(call, {}); }

template <TensorId (*kSpell)(LoweringCall&, const TensorIds&)>
Values LowerSpelt(LoweringCall& call) {
  return Elementwise(call, [&](const TensorIds& x) { return kSpell(call, x); });
}

TensorId Number(LoweringCall& call, double value) { return call.Scalar(value, call.dtype()); }

TensorId Relu6(LoweringCall& call, const TensorIds& x) {
  return call.Emit("Clip", {x[0], Number(call, 0), Number(call, 6)});
}
TensorId Rsqrt(LoweringCall& call, const TensorIds& x) { return call.Emit("Reciprocal", {call.Emit("Sqrt", x)}); }
TensorId Swish(LoweringCall& call, const TensorIds& x) { return call.Emit("Mul", {x[0], call.Emit("Sigmoid", x)}); }

TensorId HardSwish(LoweringCall& call, const TensorIds& x) {
  if (call.target().opset >= 14) return call.Emit("HardSwish", x);
  return call.Emit("Mul", {x[0], call.Emit("HardSigmoid", x, {{"alpha", 1.0F / 6}, {"beta", 0.5F}})});
}

TensorId Mish(LoweringCall& call, const TensorIds& x) {
  return call.Emit("Mul", {x[0], call.Emit("Tanh", {call.Emit("Softplus", x)})});
}

// Before opset 20, in the spellings that ONNX Runtime fuses.
template <bool kIsApproximate>
TensorId Gelu(LoweringCall& call, const TensorIds& x) {
  if (call.target().opset >= 20)
    return call.Emit("Gelu", x, {{"approximate", std::string(kIsApproximate ? "tanh" : "none")}});
  const auto with = [&](std::string_view op, TensorId a, double b) { return call.Emit(op, {a, Number(call, b)}); };
  const TensorId curve =
      kIsApproximate
          ? call.Emit("Tanh", {with("Mul", call.Emit("Add", {x[0], with("Mul", with("Pow", x[0], 3), 0.044715)}),
                                    0.7978845608)})
          : call.Emit("Erf", {with("Div", x[0], 1.4142135624)});
  return with("Mul", call.Emit("Mul", {x[0], with("Add", curve, 1)}), 0.5);
}

// PRelu's slopes may not be larger than its input.
TensorId Prelu(LoweringCall& call, const TensorIds& x) {
  if (const auto slope = call.NumberAt(1); slope && call.shape(1).rank() <= call.shape().rank())
    return call.Emit("LeakyRelu", {x[0]}, {{"alpha", static_cast<float>(*slope)}});
  if (call.shape() == call.out().shape && call.shape().has_rank()) return call.Emit("PRelu", x);
  return call.Emit("Add",
                   {call.Emit("Relu", {x[0]}), call.Emit("Mul", {call.Emit("Min", {x[0], Number(call, 0)}), x[1]})});
}

TensorId SquaredDifference(LoweringCall& call, const TensorIds& x) {
  const TensorId difference = call.Emit("Sub", x);
  return call.Emit("Mul", {difference, difference});
}

TensorId NotEqual(LoweringCall& call, const TensorIds& x) {
  return call.Emit("Not", {call.EmitAs({DType::kBool}, "Equal", x)});
}

// ONNX Runtime would take the remainder of integers as floats.
TensorId Remainder(LoweringCall& call, const TensorIds& x) {
  if (!kInts.contains(call.dtype())) return call.Emit("Mod", x, {{"fmod", int64_t{1}}});
  return call.Emit("Sub", {x[0], call.Emit("Mul", {call.Emit("Div", x), x[1]})});
}

TensorId CastElements(LoweringCall& call, const TensorIds& x) { return call.CastTo(x[0], call.out().dtype); }

// Runtimes fuse a Clip into the convolution before it.
Values LowerMinimum(LoweringCall& call) {
  const std::optional<NodeView> next = call.OnlyReader();
  const auto is_bound = [](const NodeView& node) { return node.NumberAt(1) && node.shape(1).rank() == 0; };
  if (call.dtype() == DType::kFloat32 && is_bound(call) && next && next->Is(ops::kMaximum) && is_bound(*next) &&
      next->NumberAt(1) <= call.NumberAt(1)) {
    const Value x = call.Laid(0);
    const Value clipped(call.Emit("Clip", {x.id, Number(call, *next->NumberAt(1)), call.Input(1)}), x.order);
    call.Define(*next, clipped);
    return {};
  }
  return LowerPointwise(call);
}

Values LowerReduction(LoweringCall& call) {
  if (call.IntsAt(1).empty()) return {call.Laid(0)};
  const Ints named = call.shape().has_rank() ? call.AxesAt(1) : call.IntsAt(1);
  const Value x = call.Laid(0);
  Ints axes = AxesIn(x, named);
  std::ranges::sort(axes);
  const bool keeps = call.attrs().Bool("keep_dims");
  const Ints order = keeps ? x.order : OrderWithout(x.order, named);
  if (call.Is(ops::kMean) && call.dtype() == DType::kFloat32 && !x.order.empty() && axes == AxesFrom(2, call.rank())) {
    const TensorId means = call.Emit("GlobalAveragePool", {x.id});
    return {{keeps ? means : call.Emit("Flatten", {means}), order}};
  }
  AttrMap attrs = {{"keepdims", int64_t{keeps}}};
  if (call.Is(ops::kSum) || call.target().opset >= 18)
    return {{call.Emit(call.op(), {x.id, Int64s(call, axes)}, attrs), order}};
  attrs.Set("axes", Attr::ListOf(axes));
  return {{call.Emit(call.op(), {x.id}, attrs), order}};
}

Values LowerMean(LoweringCall& call) {
  if (const std::optional<LayerNorm> norm = call.target().opset >= 17 ? MatchLayerNorm(call) : std::nullopt) {
    const TensorIds inputs = {call.Input(0), call.Constant(norm->scale), call.Constant(norm->offset)};
    call.Define(norm->last, call.Emit("LayerNormalization", inputs, {{"epsilon", norm->epsilon}}));
  }
  return LowerReduction(call);
}

Values LowerArgExtreme(LoweringCall& call) {
  const Value x = call.Laid(0);
  const int64_t axis = call.IntsAt(1)[0];
  const TensorId found =
      call.EmitAs({DType::kInt64}, call.op(), {x.id}, {{"axis", AxisIn(x, axis)}, {"keepdims", int64_t{0}}});
  return {{call.CastTo(found, call.out().dtype), OrderWithout(x.order, {axis})}};
}

Values LowerSoftmax(LoweringCall& call) { return {call.Emit(call.op(), {call.Input(0)})}; }

Values LowerCumsum(LoweringCall& call) {
  const AttrMap attrs = {{"exclusive", int64_t{call.attrs().Bool("exclusive")}},
                         {"reverse", int64_t{call.attrs().Bool("reverse")}}};
  return {call.Emit("CumSum", call.Inputs(), attrs)};
}

Values LowerTopK(LoweringCall& call) {
  const TensorInfo results[] = {{call.dtype()}, {DType::kInt64}};
  const TensorIds found =
      call.EmitAll(results, {"TopK", {call.Input(0), Unsqueezed(call, call.InputAs(1, DType::kInt64), {0})}});
  return {found[0], call.CastTo(found[1], call.out(1).dtype)};
}

Values LowerRandom(LoweringCall& call) {
  RequireFreeRandomNumbers(call);
  return {call.Emit(call.op(), {call.EmitAs({DType::kFloat32}, "ConstantOfShape", {call.InputAs(0, DType::kInt64)})})};
}

bool IsOfInts(const NodeView& view, const Target& /*target*/) { return kInts.contains(view.dtype()); }

constexpr LoweringRow kOps[] = {
    {"AddV2", LowerPointwise, "Add"},
    {"BiasAdd", LowerPointwise, "Add",
     [](const NodeView& view, const Target&) { return !HasChannelsFirst(view.node()); }},
    {"Sub", LowerPointwise, "Sub"},
    {"Mul", LowerPointwise, "Mul"},
    {"RealDiv", LowerPointwise, "Div"},
    {"Div", LowerPointwise, "Div"},
    {"Pow", LowerPointwise, "Pow"},
    {"Mod", LowerSpelt<Remainder>},
    {"FloorMod", LowerPointwise, "Mod", IsOfInts},
    {"Maximum", LowerPointwise, "Max"},
    {"Minimum", LowerMinimum, "Min"},
    {"SquaredDifference", LowerSpelt<SquaredDifference>},
    {"BitwiseAnd", LowerPointwise, "BitwiseAnd"},
    {"BitwiseOr", LowerPointwise, "BitwiseOr"},
    {"BitwiseXor", LowerPointwise, "BitwiseXor"},
    {"Invert", LowerPointwise, "BitwiseNot"},

    {"Equal", LowerPointwise, "Equal"},
    {"NotEqual", LowerSpelt<NotEqual>},
    {"Less", LowerPointwise, "Less"},
    {"LessEqual", LowerPointwise, "LessOrEqual"},
    {"Greater", LowerPointwise, "Greater"},
    {"GreaterEqual", LowerPointwise, "GreaterOrEqual"},
    {"LogicalAnd", LowerPointwise, "And"},
    {"LogicalOr", LowerPointwise, "Or"},
    {"LogicalNot", LowerPointwise, "Not"},
    {"IsNan", LowerPointwise, "IsNaN"},
    {"SelectV2", LowerPointwise, "Where",
     [](const NodeView& view, const Target&) { return view.dtype(1) != DType::kBool; }},
    {"Cast", LowerSpelt<CastElements>, "Cast"},

    {"Abs", LowerPointwise, "Abs"},
    {"Neg", LowerPointwise, "Neg"},
    {"Sign", LowerPointwise, "Sign"},
    {"Floor", LowerPointwise, "Floor"},
    {"Ceil", LowerPointwise, "Ceil"},
    {"Round", LowerPointwise, "Round"},
    {"Reciprocal", LowerPointwise, "Reciprocal"},
    {"Sqrt", LowerPointwise, "Sqrt"},
    {"Rsqrt", LowerSpelt<Rsqrt>},
    {"Exp", LowerPointwise, "Exp"},
    {"Log", LowerPointwise, "Log"},
    {"Erf", LowerPointwise, "Erf"},
    {"Sin", LowerPointwise, "Sin"},
    {"Cos", LowerPointwise, "Cos"},
    {"Tan", LowerPointwise, "Tan"},
    {"Asin", LowerPointwise, "Asin"},
    {"Acos", LowerPointwise, "Acos"},
    {"Atan", LowerPointwise, "Atan"},
    {"Sinh", LowerPointwise, "Sinh"},
    {"Cosh", LowerPointwise, "Cosh"},
    {"Asinh", LowerPointwise, "Asinh"},
    {"Acosh", LowerPointwise, "Acosh"},
    {"Atanh", LowerPointwise, "Atanh"},

    {"Relu", LowerPointwise, "Relu"},
    {"Relu6", LowerSpelt<Relu6>},
    {"LeakyRelu",
     [](LoweringCall& call) {
       return WithAttrs(call, {{"alpha", call.attrs().Float("alpha")}});
     },
     "LeakyRelu"},
    {"Prelu", LowerSpelt<Prelu>},
    {"Elu", LowerPointwise, "Elu"},
    {"Selu", LowerPointwise, "Selu"},
    {"Sigmoid", LowerPointwise, "Sigmoid"},
    {"Tanh", LowerPointwise, "Tanh"},
    {"Softplus", LowerPointwise, "Softplus"},
    {"Softsign", LowerPointwise, "Softsign"},
    {"@Swish", LowerSpelt<Swish>},
    {"@HardSwish", LowerSpelt<HardSwish>},
    {"@Mish", LowerSpelt<Mish>},
    {"@Gelu", LowerSpelt<Gelu<false>>},
    {"@GeluTanh", LowerSpelt<Gelu<true>>},
    {"Softmax", LowerSoftmax, "Softmax"},
    {"LogSoftmax", LowerSoftmax, "LogSoftmax"},
    {"FakeQuantWithMinMaxArgs", LowerFakeQuantization, "", TakesFakeQuantization},
    {"FakeQuantWithMinMaxVars", LowerFakeQuantization, "", TakesFakeQuantization},

    {"Sum", LowerReduction, "ReduceSum"},
    {"Mean", LowerMean, "ReduceMean", IsOfFloats},
    {"Prod", LowerReduction, "ReduceProd"},
    {"Max", LowerReduction, "ReduceMax"},
    {"Min", LowerReduction, "ReduceMin"},
    {"ArgMax", LowerArgExtreme, "ArgMax"},
    {"ArgMin", LowerArgExtreme, "ArgMin"},
    {"Cumsum", LowerCumsum},
    {"TopKV2", LowerTopK},
    {"RandomUniform", LowerRandom, "RandomUniformLike"},
    {"RandomStandardNormal", LowerRandom, "RandomNormalLike"},
};

}  // namespace

std::span<const LoweringRow> ArithmeticRows() { return kOps; }

}  // namespace tensorctl::exporter::to_onnx
