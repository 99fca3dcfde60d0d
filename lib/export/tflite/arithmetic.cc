// Elementwise ops and reductions.
#include "lib/export/tflite/tflite_target.h"
#include "lib/passes/channels.h"

namespace tensorctl::exporter::to_tflite {
namespace {

Values LowerPointwise(LoweringCall& call) { return EmitResults(call, call.op(), call.Inputs()); }
Values LowerActivated(LoweringCall& call) { return EmitActivated(call, call, call.op(), call.Inputs()); }

// A step whose result is like the node's own.
TensorId Step(LoweringCall& call, std::string_view op, TensorIds inputs) {
  return call.EmitAs(call.out(), op, std::move(inputs));
}

// max(x, 0) + log(1 + exp(-|x|)), which cannot overflow.
TensorId Softplus(LoweringCall& call) {
  const TensorId x = call.Input(0);
  const TensorId small = Step(call, "EXP", {Step(call, "NEG", {Step(call, "ABS", {x})})});
  return Step(call, "ADD",
              {Step(call, "RELU", {x}), Step(call, "LOG", {Step(call, "ADD", {small, call.Scalar(1, call.dtype())})})});
}

Values LowerSwish(LoweringCall& call) {
  return {Step(call, "MUL", {call.Input(0), Step(call, "LOGISTIC", {call.Input(0)})})};
}
Values LowerMish(LoweringCall& call) {
  return {Step(call, "MUL", {call.Input(0), Step(call, "TANH", {Softplus(call)})})};
}

template <bool kIsApproximate>
Values LowerGelu(LoweringCall& call) {
  return EmitResults(call, "GELU", call.Inputs(), {{"is_approximate", kIsApproximate}});
}

Values LowerPrelu(LoweringCall& call) {
  if (const auto slope = call.NumberAt(1); slope && call.rank(1) <= call.rank())
    return EmitResults(call, "LEAKY_RELU", {call.Input(0)}, {{"alpha", static_cast<float>(*slope)}});
  if (call.shape() == call.out().shape && call.rank() <= 4 && call.in(1).value)
    return EmitResults(call, "PRELU", call.Inputs());
  const TensorId below = call.EmitAs(call.in(0), "MINIMUM", {call.Input(0), call.Scalar(0, call.dtype())});
  return {
      Step(call, "ADD", {call.EmitAs(call.in(0), "RELU", {call.Input(0)}), Step(call, "MUL", {below, call.Input(1)})})};
}

// It does not broadcast.
Values LowerAtan2(LoweringCall& call) {
  TensorIds operands = call.Inputs();
  for (int i = 0; i < 2; ++i) {
    if (call.shape(i) == call.out().shape) continue;
    if (!call.out().shape.is_known()) FailUnsupported("it broadcasts to a shape that is not known; --shape fixes it");
    operands[i] = Step(call, "BROADCAST_TO", {operands[i], Int32s(call, call.out().shape.dims())});
  }
  return EmitResults(call, "ATAN2", operands);
}

Values LowerReduction(LoweringCall& call) {
  if (call.IntsAt(1).empty()) return {call.Input(0)};
  return EmitResults(call, call.op(), {call.Input(0), Int32s(call, call.AxesAt(1))},
                     {{"keeps_axes", call.attrs().Bool("keep_dims")}});
}

Values LowerArgExtreme(LoweringCall& call) {
  const DType found = call.out().dtype == DType::kInt64 ? DType::kInt64 : DType::kInt32;
  const TensorId axis = call.Scalar(static_cast<double>(call.AxesAt(1)[0]), DType::kInt32);
  return {call.CastTo(call.EmitAs({found, call.out().shape}, call.op(), {call.Input(0), axis}), call.out().dtype)};
}

Values LowerCumsum(LoweringCall& call) {
  return EmitResults(call, "CUMSUM", {call.Input(0), Int32Input(call, 1)},
                     {{"is_exclusive", call.attrs().Bool("exclusive")}, {"is_reversed", call.attrs().Bool("reverse")}});
}

Values LowerTopK(LoweringCall& call) {
  const TensorInfo results[] = {call.out(0), {DType::kInt32, call.out(1).shape}};
  const TensorIds found = call.EmitAll(results, {"TOPK_V2", {call.Input(0), Int32Input(call, 1)}});
  return {found[0], call.CastTo(found[1], call.out(1).dtype)};
}

Values LowerRandom(LoweringCall& call) {
  RequireFreeRandomNumbers(call);
  return EmitResults(call, call.op(), {Int32Input(call, 0)});
}

constexpr LoweringRow kOps[] = {
    {"AddV2", LowerActivated, "ADD"},
    {"BiasAdd", LowerActivated, "ADD",
     [](const NodeView& view, const Target&) { return !HasChannelsFirst(view.node()); }},
    {"Sub", LowerActivated, "SUB"},
    {"Mul", LowerActivated, "MUL"},
    {"RealDiv", LowerActivated, "DIV", IsOfFloats},
    {"Pow", LowerPointwise, "POW"},
    {"FloorDiv", LowerPointwise, "FLOOR_DIV"},
    {"FloorMod", LowerPointwise, "FLOOR_MOD"},
    {"Maximum", LowerPointwise, "MAXIMUM"},
    {"Minimum", LowerPointwise, "MINIMUM"},
    {"SquaredDifference", LowerPointwise, "SQUARED_DIFFERENCE"},
    {"Atan2", LowerAtan2},

    {"Equal", LowerPointwise, "EQUAL"},
    {"NotEqual", LowerPointwise, "NOT_EQUAL"},
    {"Less", LowerPointwise, "LESS"},
    {"LessEqual", LowerPointwise, "LESS_EQUAL"},
    {"Greater", LowerPointwise, "GREATER"},
    {"GreaterEqual", LowerPointwise, "GREATER_EQUAL"},
    {"LogicalAnd", LowerPointwise, "LOGICAL_AND"},
    {"LogicalOr", LowerPointwise, "LOGICAL_OR"},
    {"LogicalNot", LowerPointwise, "LOGICAL_NOT"},
    {"SelectV2", LowerPointwise, "SELECT_V2"},
    {"Cast", [](LoweringCall& call) -> Values { return {call.InputAs(0, call.out().dtype)}; }, "CAST"},

    {"Abs", LowerPointwise, "ABS"},
    {"Neg", LowerPointwise, "NEG"},
    {"Sign", LowerPointwise, "SIGN"},
    {"Floor", LowerPointwise, "FLOOR"},
    {"Ceil", LowerPointwise, "CEIL"},
    {"Round", LowerPointwise, "ROUND"},
    {"Sqrt", LowerPointwise, "SQRT"},
    {"Rsqrt", LowerPointwise, "RSQRT"},
    {"Exp", LowerPointwise, "EXP"},
    {"Log", LowerPointwise, "LOG"},
    {"Sin", LowerPointwise, "SIN"},
    {"Cos", LowerPointwise, "COS"},

    {"Relu", LowerPointwise, "RELU"},
    {"Relu6", LowerPointwise, "RELU6"},
    {"LeakyRelu",
     [](LoweringCall& call) {
       return EmitResults(call, "LEAKY_RELU", call.Inputs(), {{"alpha", call.attrs().Float("alpha")}});
     }},
    {"Prelu", LowerPrelu},
    {"Elu", LowerPointwise, "ELU"},
    {"Sigmoid", LowerPointwise, "LOGISTIC"},
    {"Tanh", LowerPointwise, "TANH"},
    {"Softplus", [](LoweringCall& call) -> Values { return {Softplus(call)}; }},
    {"@Swish", LowerSwish},
    {"@HardSwish", LowerPointwise, "HARD_SWISH"},
    {"@Mish", LowerMish},
    {"@Gelu", LowerGelu<false>},
    {"@GeluTanh", LowerGelu<true>},
    {"Softmax", LowerPointwise, "SOFTMAX"},
    {"LogSoftmax", LowerPointwise, "LOG_SOFTMAX"},
    {"FakeQuantWithMinMaxArgs", LowerFakeQuantization, "", TakesFakeQuantization},
    {"FakeQuantWithMinMaxVars", LowerFakeQuantization, "", TakesFakeQuantization},

    {"Sum", LowerReduction, "SUM"},
    {"Mean", LowerReduction, "MEAN", IsOfFloats},
    {"Prod", LowerReduction, "REDUCE_PROD"},
    {"Max", LowerReduction, "REDUCE_MAX"},
    {"Min", LowerReduction, "REDUCE_MIN"},
    {"Any", LowerReduction, "REDUCE_ANY"},
    {"All", LowerReduction, "REDUCE_ALL"},
    {"ArgMax", LowerArgExtreme, "ARG_MAX"},
    {"ArgMin", LowerArgExtreme, "ARG_MIN"},
    {"Cumsum", LowerCumsum},
    {"TopKV2", LowerTopK},
    {"RandomUniform", LowerRandom, "RANDOM_UNIFORM"},
    {"RandomStandardNormal", LowerRandom, "RANDOM_STANDARD_NORMAL"},
};

}  // namespace

Values EmitActivated(LoweringCall& call, const NodeView& last, std::string_view op, TensorIds inputs, AttrMap attrs) {
  const std::optional<NodeView> next = last.OnlyReader();
  const bool fuses = next && next->Is(ops::kRelu, ops::kRelu6) && last.out().dtype == DType::kFloat32;
  if (fuses) attrs.Set("activation", std::string(next->Is(ops::kRelu) ? "RELU" : "RELU6"));
  const TensorId result = call.EmitAs(last.out(), op, std::move(inputs), std::move(attrs));
  if (!fuses && last.number() == call.number()) return {result};
  call.Define(last, result);
  if (fuses) call.Define(*next, result);
  return {};
}

std::span<const LoweringRow> ArithmeticRows() { return kOps; }

}  // namespace tensorctl::exporter::to_tflite
