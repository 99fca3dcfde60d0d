// Functions that go element by element, and matrix products.
#include <cmath>
#include <numbers>

#include "lib/formats/keras/functions/operands.h"

namespace tensorctl::keras {
namespace {

enum OperandKind { kAnyOperands, kFloatOperands, kBoolOperands };

Expr AsKind(const Expr& x, int kind) {
  return kind == kFloatOperands ? AsFloats(x) : kind == kBoolOperands ? CastTo(x, DType::kBool) : x;
}

KerasTensors LowerUnary(LayerCall& call) {
  return Apply(call.row().op, {AsKind(FirstOperand(call), call.row().variant)});
}

KerasTensors LowerBinary(LayerCall& call) {
  Exprs operands = TwoOperands(call);
  // TensorFlow divides wide integers as float64.
  const bool is_wide =
      !IsKerasOp(call) && kIndexTypes.contains(operands[0].dtype()) && call.row().variant == kFloatOperands;
  for (Expr& operand : operands)
    operand = is_wide ? CastTo(operand, DType::kFloat64) : AsKind(operand, call.row().variant);
  return Apply(call.row().op, operands);
}

constexpr LayerDef Unary(std::string_view names, std::string_view op, OperandKind kind = kFloatOperands) {
  return FunctionRow(names, LowerUnary, op, kOneOperand, kind);
}

constexpr LayerDef Binary(std::string_view names, std::string_view op, OperandKind kind = kAnyOperands) {
  return FunctionRow(names, LowerBinary, op, kTwoOperands, kind);
}

Expr FloatOperand(LayerCall& call) { return AsFloats(FirstOperand(call)); }

KerasTensors LowerCast(LayerCall& call) {
  const Expr x = FirstOperand(call);
  return CastTo(x, call.DTypeOption("dtype", x.dtype()));
}

KerasTensors LowerClip(LayerCall& call) {
  const Exprs operands =
      PromotedOperands(call, {&call.Required("inputs"), &call.Required("low"), &call.Required("high")});
  return Apply("Maximum", {Apply("Minimum", {operands[0], operands[2]}), operands[1]});
}

KerasTensors LowerWhere(LayerCall& call) {
  const Expr condition = CastTo(FirstOperand(call), DType::kBool);
  if (!call.Has("x") && !IsKerasOp(call)) return Apply("Where", {condition});
  const Exprs values = PromotedOperands(call, {&call.Required("x"), &call.Required("y")});
  const bool is_old = MemberOf(call.layer().config, "function") == "compat.v1.where";
  return Apply(is_old ? "Select" : "SelectV2", {condition, values[0], values[1]});
}

KerasTensors LowerRound(LayerCall& call) {
  const double scale = std::pow(10, call.Number("decimals", 0));
  return Apply("Round", {FirstOperand(call) * scale}) / scale;
}

KerasTensors LowerLogAddExp(LayerCall& call) {
  const Exprs x = TwoOperands(call);
  return Apply("Maximum", x) + Apply("Log1p", {Apply("Exp", {Apply("Neg", {Apply("Abs", {x[0] - x[1]})})})});
}

// A vector is a matrix of one row or column, whose axis goes again.
KerasTensors LowerMatMul(LayerCall& call) {
  const Exprs x = TwoOperands(call);
  const auto is_transposed = [&](const char* side) {
    const bool transposes = call.Bool(fmt::format("transpose_{}", side));
    return call.Bool(fmt::format("adjoint_{}", side)) || transposes;
  };
  const bool is_row = x[0].shape().rank() == 1;
  const bool is_column = x[1].shape().rank() == 1;
  Expr y = Apply("BatchMatMulV2", {is_row ? ExpandDims(x[0], 0) : x[0], is_column ? ExpandDims(x[1], 1) : x[1]},
                 {{"adj_x", is_transposed("a")}, {"adj_y", is_transposed("b")}});
  if (is_row) y = Squeeze(y, -2);
  return is_column ? Squeeze(y, -1) : y;
}

Expr TensorDot(const Exprs& x, const Ints& left_axes, const Ints& right_axes) {
  constexpr int kLetterCount = 26;
  Require(x[0].rank() + x[1].rank() <= kLetterCount && left_axes.size() == right_axes.size(), "its axes do not fit");
  std::string letters;
  for (int i = 0; i < x[0].rank() + x[1].rank(); ++i) letters += static_cast<char>('a' + i);
  const std::string left = letters.substr(0, x[0].rank());
  std::string right = letters.substr(x[0].rank());
  for (size_t i = 0; i < left_axes.size(); ++i) {
    char& replaced = right[NormalizeAxis(right_axes[i], x[1].rank())];
    std::erase(letters, replaced);
    replaced = left[NormalizeAxis(left_axes[i], x[0].rank())];
    std::erase(letters, replaced);
  }
  return Apply("Einsum", x, {{"equation", fmt::format("{},{}->{}", left, right, letters)}});
}

KerasTensors LowerTensorDot(LayerCall& call) {
  const Exprs x = TwoOperands(call);
  const Json& axes = call.Required("axes");
  if (!axes.is_array()) {
    const auto count = static_cast<int>(std::min<int64_t>(call.Int("axes"), kMaxRank));
    return TensorDot(x, AxesFrom(-count, 0), AxesFrom(0, count));
  }
  Ints sides[2];
  for (const int side : {0, 1}) {
    for (const Json& axis : axes.at(side)) sides[side].push_back(IntegerOf(axis));
  }
  return TensorDot(x, sides[0], sides[1]);
}

KerasTensors LowerDotProduct(LayerCall& call) {
  const Exprs x = TwoOperands(call);
  return x[0].rank() == 0 || x[1].rank() == 0 ? x[0] * x[1] : TensorDot(x, {-1}, {x[1].rank() == 1 ? 0 : -2});
}

KerasTensors LowerEinsum(LayerCall& call) {
  std::string equation = call.String("subscripts");
  std::erase(equation, ' ');
  if (equation.find("->") == std::string::npos) call.RefuseOption("subscripts");
  return Apply("Einsum", call.Has("other") ? TwoOperands(call) : Exprs{FirstOperand(call)}, {{"equation", equation}});
}

constexpr LayerDef kArithmeticFunctions[] = {
    Unary("tf.abs ops.Absolute ops.Abs", "Abs", kAnyOperands),
    Unary("tf.negative ops.Negative", "Neg", kAnyOperands),
    Unary("tf.sign ops.Sign", "Sign", kAnyOperands),
    Unary("tf.square ops.Square", "Square", kAnyOperands),
    Unary("tf.relu ops.Relu", "Relu", kAnyOperands),
    Unary("tf.relu6 ops.Relu6", "Relu6", kAnyOperands),
    Unary("tf.identity tf.stop_gradient ops.Copy ops.StopGradient", "Identity", kAnyOperands),
    Unary("tf.logical_not ops.LogicalNot", "LogicalNot", kBoolOperands),
    Unary("tf.acos ops.Arccos", "Acos"),
    Unary("tf.acosh ops.Arccosh", "Acosh"),
    Unary("tf.asin ops.Arcsin", "Asin"),
    Unary("tf.asinh ops.Arcsinh", "Asinh"),
    Unary("tf.atan ops.Arctan", "Atan"),
    Unary("tf.atanh ops.Arctanh", "Atanh"),
    Unary("tf.ceil ops.Ceil", "Ceil"),
    Unary("tf.cos ops.Cos", "Cos"),
    Unary("tf.cosh ops.Cosh", "Cosh"),
    Unary("tf.erf ops.Erf", "Erf"),
    Unary("tf.erfc ops.Erfc", "Erfc"),
    Unary("tf.erfinv ops.Erfinv", "Erfinv"),
    Unary("tf.exp ops.Exp", "Exp"),
    Unary("tf.expm1 ops.Expm1", "Expm1"),
    Unary("tf.floor ops.Floor", "Floor"),
    Unary("tf.is_finite ops.Isfinite", "IsFinite"),
    Unary("tf.is_inf ops.Isinf", "IsInf"),
    Unary("tf.is_nan ops.Isnan", "IsNan"),
    Unary("tf.lgamma", "Lgamma"),
    Unary("tf.log ops.Log", "Log"),
    Unary("tf.log1p ops.Log1p", "Log1p"),
    Unary("tf.reciprocal ops.Reciprocal", "Reciprocal"),
    Unary("tf.rint", "Rint"),
    Unary("tf.rsqrt ops.Rsqrt", "Rsqrt"),
    Unary("tf.selu ops.Selu", "Selu"),
    Unary("tf.sigmoid ops.Sigmoid", "Sigmoid"),
    Unary("tf.sin ops.Sin", "Sin"),
    Unary("tf.sinh ops.Sinh", "Sinh"),
    Unary("tf.softplus ops.Softplus", "Softplus"),
    Unary("tf.softsign ops.Softsign", "Softsign"),
    Unary("tf.sqrt ops.Sqrt", "Sqrt"),
    Unary("tf.tan ops.Tan", "Tan"),
    Unary("tf.tanh ops.Tanh", "Tanh"),
    Unary("tf.strings.lower", "StringLower", kAnyOperands),
    Unary("tf.strings.upper", "StringUpper", kAnyOperands),
    Unary("tf.strings.strip", "StringStrip", kAnyOperands),
    Unary("tf.strings.length", "StringLength", kAnyOperands),

    Binary("tf.add ops.Add", "AddV2"),
    Binary("tf.subtract ops.Subtract", "Sub"),
    Binary("tf.multiply tf.scalar_mul ops.Multiply", "Mul"),
    Binary("tf.truediv tf.divide tf.realdiv ops.TrueDivide ops.Divide", "RealDiv", kFloatOperands),
    Binary("tf.divide_no_nan ops.DivideNoNan", "DivNoNan", kFloatOperands),
    Binary("tf.floor_div tf.floordiv ops.FloorDivide", "FloorDiv"),
    Binary("tf.floormod tf.mod ops.Mod", "FloorMod"),
    Binary("tf.pow ops.Power", "Pow"),
    Binary("tf.maximum ops.Maximum", "Maximum"),
    Binary("tf.minimum ops.Minimum", "Minimum"),
    Binary("tf.squared_difference", "SquaredDifference"),
    Binary("tf.atan2 ops.Arctan2", "Atan2", kFloatOperands),
    Binary("tf.equal tf.eq ops.Equal", "Equal"),
    Binary("tf.not_equal tf.ne ops.NotEqual", "NotEqual"),
    Binary("tf.greater ops.Greater", "Greater"),
    Binary("tf.greater_equal ops.GreaterEqual", "GreaterEqual"),
    Binary("tf.less ops.Less", "Less"),
    Binary("tf.less_equal ops.LessEqual", "LessEqual"),
    Binary("tf.logical_and ops.LogicalAnd", "LogicalAnd", kBoolOperands),
    Binary("tf.logical_or ops.LogicalOr", "LogicalOr", kBoolOperands),
    Binary("tf.logical_xor ops.LogicalXor", "NotEqual", kBoolOperands),

    FunctionRow("tf.cast tf.convert_to_tensor ops.Cast ops.ConvertToTensor", LowerCast),
    FunctionRow("tf.clip_by_value ops.Clip", LowerClip, "",
                "inputs|t|x low|clip_value_min|x_min high|clip_value_max|x_max"),
    FunctionRow("tf.where ops.Where", LowerWhere, "", "inputs|condition x|x1 y|x2"),
    FunctionRow("tf.round ops.Round", LowerRound),
    FunctionRow("tf.add_n", [](LayerCall& call) -> KerasTensors { return Apply("AddN", ListedOperands(call)); }),
    FunctionRow("ops.Exp2",
                [](LayerCall& call) -> KerasTensors { return Apply("Exp", {FloatOperand(call) * std::numbers::ln2}); }),
    FunctionRow("ops.Log2",
                [](LayerCall& call) -> KerasTensors { return Apply("Log", {FloatOperand(call)}) / std::numbers::ln2; }),
    FunctionRow(
        "ops.Log10",
        [](LayerCall& call) -> KerasTensors { return Apply("Log", {FloatOperand(call)}) / std::numbers::ln10; }),
    FunctionRow("ops.Trunc",
                [](LayerCall& call) -> KerasTensors {
                  const Expr x = FloatOperand(call);
                  return Apply("Sign", {x}) * Apply("Floor", {Apply("Abs", {x})});
                }),
    FunctionRow("ops.Logaddexp", LowerLogAddExp, "", kTwoOperands),
    FunctionRow("tf.matmul ops.Matmul", LowerMatMul, "", kTwoOperands),
    FunctionRow("tf.tensordot ops.Tensordot", LowerTensorDot, "", kTwoOperands),
    FunctionRow("ops.Dot", LowerDotProduct, "", kTwoOperands),
    FunctionRow("ops.Einsum", LowerEinsum, "", kTwoOperands),
};

}  // namespace

std::span<const LayerDef> ArithmeticFunctions() { return kArithmeticFunctions; }

}  // namespace tensorctl::keras
