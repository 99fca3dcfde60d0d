// Elementwise operators and reductions.
#include "lib/base/quantization.h"
#include "lib/formats/onnx/node_call.h"

namespace tensorctl::onnx {
namespace {

Exprs LowerChain(NodeCall& call) {
  Expr result = call[0];
  for (int i = 1; i < call.input_count(); ++i) result = Apply(call.op(), {result, call[i]});
  return {result};
}

Exprs LowerDiv(NodeCall& call) { return ApplyAll(kInts.contains(call[0].dtype()) ? "Div" : "RealDiv", call.Inputs()); }
Exprs LowerMod(NodeCall& call) { return ApplyAll(call.Int("fmod", 0) != 0 ? "Mod" : "FloorMod", call.Inputs()); }
Exprs LowerPow(NodeCall& call) { return ApplyAll("Pow", {call[0], CastTo(call[1], call[0].dtype())}); }

Exprs LowerCast(NodeCall& call) {
  call.Ignore({"saturate"});
  const DType dtype = DTypeOfNumber(call.Int("to"));
  if (dtype != call[0].dtype() && (dtype == DType::kString || call[0].dtype() == DType::kString))
    FailUnsupported("casts of strings are not supported");
  return {CastTo(call[0], dtype)};
}

Exprs LowerClip(NodeCall& call) {
  const auto is = [&](int input, float number) {
    const Tensor value = call.Has(input) ? call[input].info.value : Tensor();
    return value && value.dtype() == DType::kFloat32 && value.size() == 1 && value.Aligned().scalar<float>() == number;
  };
  if (is(1, 0) && is(2, 6)) return ApplyAll("Relu6", {call[0]});
  const Expr raised = call.Has(1) ? Apply("Maximum", {call[0], call[1]}) : call[0];
  return {call.Has(2) ? Apply("Minimum", {raised, call[2]}) : raised};
}

Expr EluOf(const Expr& x, float alpha) {
  return alpha == 1 ? Apply("Elu", {x}) : Apply("Relu", {x}) + Apply("Elu", {ApplyWith("Minimum", x, 0)}) * alpha;
}

Exprs LowerSelu(NodeCall& call) {
  return {EluOf(call[0], call.Float("alpha", 1.67326324F)) * call.Float("gamma", 1.05070098F)};
}
Exprs LowerHardSigmoid(NodeCall& call) {
  return {Clip(call[0] * call.Float("alpha", 0.2F) + call.Float("beta", 0.5F), 0, 1)};
}

// Before opset 13 it takes all axes from that one on as one.
Exprs LowerSoftmax(NodeCall& call) {
  const Expr x = call[0];
  const int64_t axis = call.Int("axis", call.opset() >= 13 ? -1 : 1);
  if (axis == -1 || NormalizeAxis(axis, x.rank()) == x.rank() - 1) return ApplyAll(call.op(), {x});
  if (call.opset() >= 13) return {MoveAxis(Apply(call.op(), {MoveAxis(x, axis, -1)}), -1, axis)};
  Extents rows = ExtentsOf(x);
  rows.resize(NormalizeAxis(axis, x.rank()), 0);
  rows.emplace_back(-1);
  return {Reshape(Apply(call.op(), {Reshape(x, rows)}), ExtentsOf(x))};
}

Expr Reduced(NodeCall& call, const Expr& x) {
  const Ints axes = call.IntsFrom(1, "axes");
  const bool keeps = call.Int("keepdims", 1) != 0;
  if (call.Int("noop_with_empty_axes", 0) != 0 && axes.empty()) return x;
  return Reduce(call.op(), x, axes.empty() ? AxesFrom(0, x.rank()) : axes, keeps);
}

Exprs LowerReduction(NodeCall& call) { return {Reduced(call, call[0])}; }

Exprs LowerArgExtreme(NodeCall& call) {
  if (call.Int("select_last_index", 0) != 0) FailUnsupported("select_last_index is not supported");
  const int64_t axis = call.Int("axis", 0);
  const Expr found = Apply(call.op(), {call[0], IntBeside(call[0], axis)});
  return {call.Int("keepdims", 1) != 0 ? ExpandDims(found, axis) : found};
}

Exprs LowerCumsum(NodeCall& call) {
  return ApplyAll("Cumsum", {call[0], Reshape(call[1], {})},
                  {{"exclusive", call.Int("exclusive", 0) != 0}, {"reverse", call.Int("reverse", 0) != 0}});
}

Exprs LowerTopK(NodeCall& call) {
  call.Ignore({"sorted"});
  const int64_t axis = call.Int("axis", -1);
  const auto signed_as_asked = [&](const Expr& x) { return call.Int("largest", 1) != 0 ? x : Apply("Neg", {x}); };
  const auto moved = [&](const Expr& x, int64_t from, int64_t to) { return axis == -1 ? x : MoveAxis(x, from, to); };
  const Exprs found =
      ApplyAll("TopKV2", {signed_as_asked(moved(call[0], axis, -1)), CastTo(Reshape(call[1], {}), DType::kInt32)});
  return {moved(signed_as_asked(found[0]), -1, axis), moved(CastTo(found[1], DType::kInt64), -1, axis)};
}

Exprs LowerRandom(NodeCall& call) {
  return ApplyAll(call.op(), {Apply("Shape", {call[0]})}, {{"dtype", call[0].dtype()}});
}

// A scale or a zero point, as floats that broadcast against input 0.
Expr AlongAxis(NodeCall& call, int input) {
  const int64_t axis = call.Int("axis", 1);
  const Expr given = CastTo(call[input], DType::kFloat32);
  if (given.shape().size() == 1) return Reshape(given, {});
  Extents shape(call[0].rank() - NormalizeAxis(axis, call[0].rank()), 1);
  shape[0] = -1;
  return Reshape(WithRank(given, 1), shape);
}

Exprs LowerQuantize(NodeCall& call) {
  call.Ignore({"saturate"});
  const DType dtype = call.Has(2) ? call[2].dtype() : DType::kUInt8;
  if (dtype != DType::kInt8 && dtype != DType::kUInt8 && dtype != DType::kInt16)
    FailUnsupported("{} is not supported", dtype);
  const Expr steps = Apply("Round", {CastTo(call[0], DType::kFloat32) / AlongAxis(call, 1)});
  const IntegerRange range = IntegerRangeOf(dtype);
  return {CastTo(Clip(call.Has(2) ? steps + AlongAxis(call, 2) : steps, range.lowest, range.highest), dtype)};
}

Exprs LowerDequantize(NodeCall& call) {
  const Expr steps = CastTo(call[0], DType::kFloat32);
  return {CastTo((call.Has(2) ? steps - AlongAxis(call, 2) : steps) * AlongAxis(call, 1), call[1].dtype())};
}

// In these `c` is the call.
#define TENSORCTL_SPELT(expression) [](NodeCall& c) -> Exprs { return {expression}; }

constexpr OnnxOperator kOps[] = {
    {"Add", LowerAlike, "AddV2"},
    {"Sub", LowerAlike, "Sub"},
    {"Mul", LowerAlike, "Mul"},
    {"Div", LowerDiv},
    {"Mod", LowerMod},
    {"Pow", LowerPow},
    {"Sum", LowerChain, "AddV2"},
    {"Max", LowerChain, "Maximum"},
    {"Min", LowerChain, "Minimum"},
    {"BitwiseAnd", LowerAlike, "BitwiseAnd"},
    {"BitwiseOr", LowerAlike, "BitwiseOr"},
    {"BitwiseXor", LowerAlike, "BitwiseXor"},
    {"BitwiseNot", LowerAlike, "Invert"},
    {"Equal", LowerAlike, "Equal"},
    {"Less", LowerAlike, "Less"},
    {"LessOrEqual", LowerAlike, "LessEqual"},
    {"Greater", LowerAlike, "Greater"},
    {"GreaterOrEqual", LowerAlike, "GreaterEqual"},
    {"And", LowerAlike, "LogicalAnd"},
    {"Or", LowerAlike, "LogicalOr"},
    {"Xor", LowerAlike, "NotEqual"},
    {"Not", LowerAlike, "LogicalNot"},
    {"IsNaN", LowerAlike, "IsNan"},
    {"Where", LowerAlike, "SelectV2"},
    {"Cast", LowerCast},
    {"QuantizeLinear", LowerQuantize},
    {"DequantizeLinear", LowerDequantize},

    {"Abs", LowerAlike, "Abs"},
    {"Neg", LowerAlike, "Neg"},
    {"Sign", LowerAlike, "Sign"},
    {"Floor", LowerAlike, "Floor"},
    {"Ceil", LowerAlike, "Ceil"},
    {"Round", LowerAlike, "Round"},
    {"Reciprocal", LowerAlike, "Reciprocal"},
    {"Sqrt", LowerAlike, "Sqrt"},
    {"Exp", LowerAlike, "Exp"},
    {"Log", LowerAlike, "Log"},
    {"Erf", LowerAlike, "Erf"},
    {"Sin", LowerAlike, "Sin"},
    {"Cos", LowerAlike, "Cos"},
    {"Tan", LowerAlike, "Tan"},
    {"Asin", LowerAlike, "Asin"},
    {"Acos", LowerAlike, "Acos"},
    {"Atan", LowerAlike, "Atan"},
    {"Sinh", LowerAlike, "Sinh"},
    {"Cosh", LowerAlike, "Cosh"},
    {"Asinh", LowerAlike, "Asinh"},
    {"Acosh", LowerAlike, "Acosh"},
    {"Atanh", LowerAlike, "Atanh"},

    {"Relu", LowerAlike, "Relu"},
    {"Clip", LowerClip},
    {"LeakyRelu", TENSORCTL_SPELT(Apply("LeakyRelu", {c[0]}, {{"alpha", c.Float("alpha", 0.01F)}}))},
    {"PRelu", TENSORCTL_SPELT(Prelu(c[0], c[1]))},
    {"Elu", TENSORCTL_SPELT(EluOf(c[0], c.Float("alpha", 1)))},
    {"Selu", LowerSelu},
    {"Sigmoid", LowerAlike, "Sigmoid"},
    {"Tanh", LowerAlike, "Tanh"},
    {"Softplus", LowerAlike, "Softplus"},
    {"Softsign", LowerAlike, "Softsign"},
    {"HardSigmoid", LowerHardSigmoid},
    {"HardSwish", TENSORCTL_SPELT(c[0] * Apply("Relu6", {c[0] + 3}) * (1.0 / 6))},
    {"Gelu", TENSORCTL_SPELT(Gelu(c[0], c.String("approximate", "none") == "tanh"))},
    {"Softmax", LowerSoftmax, "Softmax"},
    {"LogSoftmax", LowerSoftmax, "LogSoftmax"},

    {"ReduceSum", LowerReduction, "Sum"},
    {"ReduceMean", LowerReduction, "Mean"},
    {"ReduceProd", LowerReduction, "Prod"},
    {"ReduceMax", LowerReduction, "Max"},
    {"ReduceMin", LowerReduction, "Min"},
    {"ReduceL2", LowerReduction, "EuclideanNorm"},
    {"ReduceSumSquare", TENSORCTL_SPELT(Reduced(c, c[0] * c[0])), "Sum"},
    {"ArgMax", LowerArgExtreme, "ArgMax"},
    {"ArgMin", LowerArgExtreme, "ArgMin"},
    {"CumSum", LowerCumsum},
    {"TopK", LowerTopK},
    {"RandomUniformLike", LowerRandom, "RandomUniform"},
    {"RandomNormalLike", LowerRandom, "RandomStandardNormal"},
    {"StringConcat", LowerAlike, "Add"},
    {"RegexFullMatch", TENSORCTL_SPELT(Apply("StaticRegexFullMatch", {c[0]}, {{"pattern", c.String("pattern", "")}}))},
};

#undef TENSORCTL_SPELT

}  // namespace

std::span<const OnnxOperator> ArithmeticOperators() { return kOps; }

}  // namespace tensorctl::onnx
