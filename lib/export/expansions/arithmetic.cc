// Elementwise functions and reductions.
#include <limits>
#include <numbers>

#include "lib/export/expansions/expansion.h"
#include "lib/passes/channels.h"

namespace tensorctl::exporter {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr Of(std::string_view op, const Expr& x) { return Apply(op, {x}); }
Expr IsZero(const Expr& x) { return ApplyWith("Equal", x, 0); }
Expr IsNegative(const Expr& x) { return ApplyWith("Less", x, 0); }
Expr ZeroWhere(const Expr& condition, const Expr& otherwise) {
  return Select(condition, ScalarLike(otherwise, 0), otherwise);
}

Expr Inverse(const Expr& x) {
  RequireFloats(x);
  return ScalarLike(x, 1) / x;
}

// Near 0 the plain formulas lose all their digits, and a short series has them all.
Expr Series(const Expr& x, std::initializer_list<double> coefficients, const Expr& elsewhere) {
  RequireFloats(x);
  Expr sum = ScalarLike(x, 0);
  for (auto c = std::rbegin(coefficients); c != std::rend(coefficients); ++c) sum = (sum + *c) * x;
  return Select(ApplyWith("Less", Of("Abs", x), x.dtype() == DType::kFloat32 ? 0.05 : 1e-3), sum, elsewhere);
}

Expr Log1p(const Expr& x) { return Series(x, {1, -1.0 / 2, 1.0 / 3, -1.0 / 4, 1.0 / 5}, Of("Log", x + 1)); }
Expr Expm1(const Expr& x) { return Series(x, {1, 1.0 / 2, 1.0 / 6, 1.0 / 24}, Of("Exp", x) - 1); }
Expr Sinh(const Expr& x) { return Series(x, {1, 0, 1.0 / 6}, (Of("Exp", x) - Of("Exp", Of("Neg", x))) * 0.5); }
Expr Cosh(const Expr& x) { return (Of("Exp", x) + Of("Exp", Of("Neg", x))) * 0.5; }
Expr Atan(const Expr& x) { return Apply("Atan2", {x, Of("OnesLike", x)}); }
Expr OtherLeg(const Expr& x) { return Of("Sqrt", (ScalarLike(x, 1) - x) * (x + 1)); }

// The Chebyshev fit of Numerical Recipes, whose relative error is below 1.2e-7.
Expr Erfc(const Expr& x) {
  if (x.dtype() != DType::kFloat32) FailUnsupported("it cannot be written for {}", x.dtype());
  const Expr t = Inverse(Of("Abs", x) * 0.5 + 1);
  Expr sum = ScalarLike(x, 0.17087277);
  for (const double c :
       {-0.82215223, 1.48851587, -1.13520398, 0.27886807, -0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223})
    sum = sum * t + c;
  const Expr tail = t * Of("Exp", sum - x * x);
  return Select(IsNegative(x), ScalarLike(x, 2) - tail, tail);
}

Expr Erf(const Expr& x) {
  constexpr double kSlope = 2 * std::numbers::inv_sqrtpi;
  return Series(x, {kSlope, 0, -kSlope / 3, 0, kSlope / 10}, ScalarLike(x, 1) - Erfc(x));
}

// The sign of a zero counts, and its reciprocal shows it.
Expr Atan2(const Expr& y, const Expr& x) {
  const auto has_sign = [](const Expr& z) { return Apply("LogicalOr", {IsNegative(z), IsNegative(Inverse(z))}); };
  // The quotient of two zeros or of two infinities is no number.
  const Expr is_diagonal = Apply("Equal", {Of("Abs", y), Of("Abs", x)});
  const Expr angle = Of("Atan", Select(is_diagonal, Of("Sign", y) * Of("Sign", x), y / x));
  const Expr turn = Select(has_sign(y), ScalarLike(x, -std::numbers::pi), std::numbers::pi);
  return Select(has_sign(x), angle + turn, angle);
}

Expr Selu(const Expr& x) {
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kScale = 1.0507009873554805;
  return (Of("Relu", x) + Of("Elu", ApplyWith("Minimum", x, 0)) * kAlpha) * kScale;
}

Expr Truncated(const Expr& x) { return Select(IsNegative(x), Of("Ceil", x), Of("Floor", x)); }

Expr Divide(const Expr& a, const Expr& b) {
  if (!kInts.contains(a.dtype())) return a / b;
  const Expr floored = Apply("FloorDiv", {a, b});
  const Expr is_inexact = Apply("NotEqual", {floored * b, a});
  return floored + CastTo(Apply("LogicalAnd", {IsNegative(floored), is_inexact}), a.dtype());
}

Expr TruncateDivide(const Expr& a, const Expr& b) {
  return kInts.contains(a.dtype()) ? Apply("Div", {a, b}) : Truncated(a / b);
}

Expr FloorDivide(const Expr& a, const Expr& b) {
  if (!kInts.contains(a.dtype())) return Of("Floor", a / b);
  const Expr truncated = Apply("Div", {a, b});
  return truncated - CastTo(IsNegative(Of("Sign", a - truncated * b) * Of("Sign", b)), a.dtype());
}

Expr FloorModulo(const Expr& a, const Expr& b) {
  const Expr rest = Apply("Mod", {a, b});
  const Expr has_other_sign = IsNegative(Of("Sign", rest) * Of("Sign", b));
  return Select(has_other_sign, rest + b, rest);
}

Expr Modulo(const Expr& a, const Expr& b) {
  if (kInts.contains(a.dtype())) return a - Apply("Div", {a, b}) * b;
  const Expr rest = Apply("FloorMod", {Of("Abs", a), Of("Abs", b)});
  return Select(IsNegative(a), Of("Neg", rest), rest);
}

Exprs ExpandSum(ExpansionCall& call) {
  Expr sum = call[0];
  for (int i = 1; i < call.input_count(); ++i) sum = sum + call[i];
  return {sum};
}

Exprs ExpandBiasAdd(ExpansionCall& call) {
  Extents shape(HasChannelsFirst(call.node()) ? call.rank() - 1 : 1, 1);
  shape[0] = -1;
  return {call[0] + Reshape(call[1], shape)};
}

// A vector picks whole rows.
Exprs ExpandSelect(ExpansionCall& call) {
  Expr condition = call[0];
  while (condition.rank() > 0 && condition.rank() < call[1].rank()) condition = ExpandDims(condition, -1);
  return {Select(condition, call[1], call[2])};
}

Exprs ExpandSelectOfBools(ExpansionCall& call) {
  if (call.dtype(1) != DType::kBool) FailUnsupported("it cannot be written for {}", call.dtype(1));
  return {Apply("LogicalOr",
                {Apply("LogicalAnd", {call[0], call[1]}), Apply("LogicalAnd", {Of("LogicalNot", call[0]), call[2]})})};
}

Exprs ExpandBucketize(ExpansionCall& call) {
  const Expr boundaries = call.Constant(Tensor::Vector(call.attrs().Floats("boundaries")));
  RequireFloats(call[0]);
  const Expr is_below = Apply("Less", {ExpandDims(call[0], -1), CastTo(boundaries, call.dtype())});
  return {Reduce("Sum", CastTo(Of("LogicalNot", is_below), DType::kInt32), {-1}, false)};
}

Exprs ExpandLinSpace(ExpansionCall& call) {
  const Extent count = call[2];
  const Expr steps = CastTo(Larger(count - 1, 1).Beside(call[0]), call.dtype());
  return {call[0] + CastTo(CountTo(call[0], count), call.dtype()) * ((call[1] - call[0]) / steps)};
}

// A mean of integers rounds towards zero.
Exprs ExpandMean(ExpansionCall& call) {
  if (!kIndexTypes.contains(call.dtype())) FailUnsupported("it cannot be written for {}", call.dtype());
  Extent count = 1;
  for (const int64_t axis : call.AxesAt(1)) count = count * ExtentOf(call[0], axis);
  return {Apply("Div", {call.As("Sum")[0], CastTo(count.Beside(call[0]), call.dtype())})};
}

// With a count, which is right even where there is nothing to count.
Exprs ExpandAny(ExpansionCall& call) {
  const bool is_all = call.node().op->name == "All";
  const Expr marks = CastTo(is_all ? Of("LogicalNot", call[0]) : call[0], DType::kInt32);
  const Expr count = Apply("Sum", {marks, call[1]}, {{"keep_dims", call.attrs().Bool("keep_dims")}});
  return {is_all ? IsZero(count) : ApplyWith("Greater", count, 0)};
}

// Each step doubles the number of factors that an element has.
Exprs ExpandCumprod(ExpansionCall& call) {
  RequireFloats(call[0]);
  const int axis = static_cast<int>(call.AxesAt(1)[0]);
  const int64_t length = call.shape()[axis];
  if (length == kUnknownDim) FailUnsupported("the length of its axis is not known; --shape may settle that");
  const bool is_reversed = call.attrs().Bool("reverse");
  const auto shifted = [&](const Expr& x, int64_t steps) {
    return is_reversed ? SliceAxis(PadAxes(x, axis, {0, steps}, 1), axis, steps, length)
                       : SliceAxis(PadAxes(x, axis, {steps, 0}, 1), axis, 0, length);
  };
  Expr products = call.attrs().Bool("exclusive") ? shifted(call[0], 1) : call[0];
  for (int64_t steps = 1; steps < length; steps *= 2) products = products * shifted(products, steps);
  return {products};
}

// In these `c` is the call.
#define TENSORCTL_SPELT(expression) [](ExpansionCall& c) -> Exprs { return {expression}; }

constexpr Expansion kOps[] = {
    {"@Swish", TENSORCTL_SPELT(c[0] * Of("Sigmoid", c[0]))},
    {"@HardSwish", TENSORCTL_SPELT(c[0] * Of("Relu6", c[0] + 3) * (1.0 / 6))},
    {"@Mish", TENSORCTL_SPELT(c[0] * Of("Tanh", Of("Softplus", c[0])))},
    {"@Gelu", TENSORCTL_SPELT(Gelu(c[0], false))},
    {"@GeluTanh", TENSORCTL_SPELT(Gelu(c[0], true))},
    {"Selu", ExpandUnary<Selu>},
    {"Softsign", TENSORCTL_SPELT(c[0] / (Of("Abs", c[0]) + 1))},

    {"Reciprocal", ExpandUnary<Inverse>},
    {"Square", TENSORCTL_SPELT(c[0] * c[0])},
    {"Log1p", ExpandUnary<Log1p>},
    {"Expm1", ExpandUnary<Expm1>},
    {"Erf", ExpandUnary<Erf>},
    {"Erfc", ExpandUnary<Erfc>},
    {"Sinh", ExpandUnary<Sinh>},
    {"Cosh", ExpandUnary<Cosh>},
    {"Tan", TENSORCTL_SPELT(Of("Sin", c[0]) / Of("Cos", c[0]))},
    {"Atan", ExpandUnary<Atan>},
    {"Asin", TENSORCTL_SPELT(Apply("Atan2", {c[0], OtherLeg(c[0])}))},
    {"Acos", TENSORCTL_SPELT(Apply("Atan2", {OtherLeg(c[0]), c[0]}))},
    {"Atan2", ExpandBinary<Atan2>},
    {"Rint", TENSORCTL_SPELT(Of("Round", c[0]))},
    {"IsNan", TENSORCTL_SPELT(Apply("NotEqual", {c[0], c[0]}))},
    {"IsInf", TENSORCTL_SPELT(ApplyWith("Equal", Of("Abs", c[0]), kInfinity))},
    {"IsFinite", TENSORCTL_SPELT(ApplyWith("Less", Of("Abs", c[0]), kInfinity))},

    {"AddN", ExpandSum},
    {"AccumulateNV2", ExpandSum},
    {"BiasAdd", ExpandBiasAdd},
    {"Div", ExpandBinary<Divide>},
    {"TruncateDiv", ExpandBinary<TruncateDivide>},
    {"FloorDiv", ExpandBinary<FloorDivide>},
    {"FloorMod", ExpandBinary<FloorModulo>},
    {"Mod", ExpandBinary<Modulo>},
    {"TruncateMod", TENSORCTL_SPELT(Apply("Mod", c.inputs))},
    {"DivNoNan", TENSORCTL_SPELT(ZeroWhere(IsZero(c[1]), c[0] / c[1]))},
    {"MulNoNan", TENSORCTL_SPELT(ZeroWhere(IsZero(c[1]), c[0] * c[1]))},
    {"Xdivy", TENSORCTL_SPELT(ZeroWhere(IsZero(c[0]), c[0] / c[1]))},
    {"Xlogy", TENSORCTL_SPELT(ZeroWhere(IsZero(c[0]), c[0] * Of("Log", c[1])))},
    {"Xlog1py", TENSORCTL_SPELT(ZeroWhere(IsZero(c[0]), c[0] * Of("Log1p", c[1])))},
    {"ClipByValue", TENSORCTL_SPELT(Apply("Maximum", {Apply("Minimum", {c[0], c[2]}), c[1]}))},
    {"ApproximateEqual", TENSORCTL_SPELT(ApplyWith("Less", Of("Abs", c[0] - c[1]), c.attrs().Float("tolerance")))},
    {"Select", ExpandSelect},
    {"SelectV2", ExpandSelectOfBools},
    {"Bucketize", ExpandBucketize},
    {"LinSpace", ExpandLinSpace},

    {"Mean", ExpandMean},
    {"Cumprod", ExpandCumprod},
    {"Any", ExpandAny},
    {"All", ExpandAny},
    {"L2Loss", TENSORCTL_SPELT(Reduce("Sum", c[0] * c[0], AxesFrom(0, c.rank()), false) * 0.5)},
    {"EuclideanNorm", TENSORCTL_SPELT(Of("Sqrt", Apply("Sum", {c[0] * c[0], c[1]}, c.attrs())))},
};

#undef TENSORCTL_SPELT

}  // namespace

std::span<const Expansion> ArithmeticExpansions() { return kOps; }

}  // namespace tensorctl::exporter
