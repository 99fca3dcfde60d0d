// Functions that work along axes: sums, statistics, norms and orders.
#include <algorithm>

#include "lib/formats/keras/functions/operands.h"
#include "lib/formats/keras/layers/normalization.h"

namespace tensorctl::keras {
namespace {

constexpr std::string_view kReducing =
    "inputs|x|input|tensor|input_tensor|values|t axis|axes|dim|reduction_indices keepdims|keep_dims";

struct Reduction {
  explicit Reduction(LayerCall& call)
      : x(FirstOperand(call)), axes(AxesOrAll(call, x)), keeps_dims(call.Bool("keepdims")) {}

  Expr Of(std::string_view op, const Expr& terms) const { return Reduce(op, terms, axes, keeps_dims); }
  // For a result that has kept its axes.
  Expr Finished(const Expr& y) const {
    return keeps_dims || axes.empty() ? y : Apply("Squeeze", {y}, {{"squeeze_dims", Attr::ListOf(axes)}});
  }

  Expr x;
  Ints axes;
  bool keeps_dims;
};

KerasTensors LowerReduction(LayerCall& call) {
  const Reduction reduction(call);
  const std::string_view op = call.row().op;
  Expr x = CastTo(reduction.x, call.DTypeOption("dtype", reduction.x.dtype()));
  if (op == "Any" || op == "All") x = CastTo(x, DType::kBool);
  if (op == "Mean" && IsKerasOp(call)) x = AsFloats(x);
  if ((op == "Sum" || op == "Prod") && !kFloats.contains(x.dtype()) && SizeOf(x.dtype()) == 1 && IsKerasOp(call))
    x = CastTo(x, DType::kInt32);
  return reduction.Of(op, x);
}

KerasTensors LowerVariance(LayerCall& call) {
  const Reduction reduction(call);
  const Expr variance = reduction.Finished(MomentsOf(AsFloats(reduction.x), reduction.axes).variance);
  return call.row().op.empty() ? variance : Apply(call.row().op, {variance});
}

KerasTensors LowerMoments(LayerCall& call) {
  const Reduction reduction(call);
  const Moments moments = MomentsOf(reduction.x, reduction.axes);
  return Exprs{reduction.Finished(moments.mean), reduction.Finished(moments.variance)};
}

KerasTensors LowerLogSumExp(LayerCall& call) {
  const Reduction reduction(call);
  const Expr greatest = Reduce("Max", reduction.x, reduction.axes, true);
  const Expr shift = Select(Apply("IsFinite", {greatest}), greatest, 0);
  return reduction.Finished(Apply("Log", {Reduce("Sum", Apply("Exp", {reduction.x - shift}), reduction.axes, true)}) +
                            shift);
}

KerasTensors LowerCountNonzero(LayerCall& call) {
  const Reduction reduction(call);
  const DType dtype = call.DTypeOption("dtype", IsKerasOp(call) ? DType::kInt32 : DType::kInt64);
  return reduction.Of("Sum", CastTo(CastTo(reduction.x, DType::kBool), dtype));
}

// Of vectors, or Frobenius's.
KerasTensors LowerNorm(LayerCall& call) {
  const Reduction reduction(call);
  const Json& order = call.Option("ord");
  const Expr x = AsFloats(reduction.x);
  if (order.is_null() || order == "euclidean" || order == "fro") return Apply("Sqrt", {reduction.Of("Sum", x * x)});
  const bool is_of_matrix = reduction.axes.size() > 1 && (call.Has("axis") || IsKerasOp(call));
  if (is_of_matrix || (order.is_string() && order != "Infinity") || order == 0) call.RefuseOption("ord");
  const Expr sizes = Apply("Abs", {x});
  if (order == "Infinity") return reduction.Of("Max", sizes);
  return ApplyWith("Pow", reduction.Of("Sum", ApplyWith("Pow", sizes, NumberOf(order))), 1 / NumberOf(order));
}

KerasTensors LowerUnitLength(LayerCall& call) {
  const Reduction reduction(call);
  if (!IsKerasOp(call)) return ScaleToUnitLength(reduction.x, reduction.axes, call.Number("epsilon", 1e-12));
  const double epsilon = call.Number("epsilon", kKerasEpsilon);
  if (call.Int("order", 2) == 2) return ScaleToUnitLength(reduction.x, reduction.axes, epsilon * epsilon);
  if (call.Int("order") != 1) call.RefuseOption("order");
  return reduction.x / ApplyWith("Maximum", Reduce("Sum", Apply("Abs", {reduction.x}), reduction.axes, true), epsilon);
}

KerasTensors LowerClipByNorm(LayerCall& call) {
  const Reduction reduction(call);
  const double limit = NumberOf(call.Required("clip_norm"));
  return ScaleToUnitLength(reduction.x, reduction.axes, limit * limit) * limit;
}

KerasTensors LowerLayerNormFunction(LayerCall& call) {
  const Expr x = FirstOperand(call);
  if (call.Int("axis") != -1) call.RefuseOption("axis");
  const double epsilon = call.Number("epsilon", kKerasEpsilon);
  Expr y = call.row().op == "Rms" ? ScaleToUnitRms(x, {-1}, epsilon) : Standardize(x, {-1}, epsilon);
  if (call.Has("gamma")) y = y * call.Operand(call.Option("gamma"), x.dtype());
  return call.Has("beta") ? y + call.Operand(call.Option("beta"), x.dtype()) : y;
}

// Without an axis, keras.ops takes all elements as one row, and TensorFlow the first axis.
std::pair<Expr, int64_t> AlongOneAxis(LayerCall& call) {
  const Expr x = FirstOperand(call);
  return {!call.Has("axis") && IsKerasOp(call) ? Reshape(x, {-1}) : x, call.Int("axis", 0)};
}

KerasTensors LowerArgExtremum(LayerCall& call) {
  const auto [x, axis] = AlongOneAxis(call);
  const DType dtype = call.DTypeOption("output_type", IsKerasOp(call) ? DType::kInt32 : DType::kInt64);
  const Expr y = Apply(call.row().op, {x, IntBeside(x, axis)}, {{"output_type", dtype}});
  return call.Has("axis") && call.Bool("keepdims") ? ExpandDims(y, axis) : y;
}

KerasTensors LowerScan(LayerCall& call) {
  const auto [x, axis] = AlongOneAxis(call);
  const DType dtype = call.DTypeOption("dtype", x.dtype() == DType::kBool ? DType::kInt32 : x.dtype());
  return Apply(call.row().op, {CastTo(x, dtype), IntBeside(x, axis)},
               {{"exclusive", call.Bool("exclusive")}, {"reverse", call.Bool("reverse")}});
}

KerasTensors LowerDifferences(LayerCall& call) {
  const Expr x = FirstOperand(call);
  const int64_t axis = call.Int("axis", -1);
  if (call.Int("n", 1) != 1) call.RefuseOption("n");
  return SliceAxis(x, axis, 1, -1) - SliceAxis(x, axis, 0, ExtentOf(x, axis) - 1);
}

// The variant picks the values or their positions.
KerasTensors LowerSort(LayerCall& call) {
  call.Ignore({"stable"});
  const Expr input = FirstOperand(call);
  if (!kFloats.contains(input.dtype()) && !kSignedInts.contains(input.dtype()))
    FailUnsupported("it cannot sort {}", input.dtype());
  if (IsKerasOp(call)) call.Required("axis");
  const int64_t axis = call.Int("axis", -1);
  const double sign = call.Choice("direction", {"ascending", "descending"}) == 0 ? -1 : 1;
  const Expr x = MoveAxis(input, axis, -1);
  const Exprs sorted = ApplyAll("TopKV2", {x * sign, ExtentOf(x, -1).Beside(x)});
  return MoveAxis(call.row().variant == 0 ? sorted[0] * sign : sorted[1], -1, axis);
}

KerasTensors LowerTopK(LayerCall& call) {
  const Expr x = FirstOperand(call);
  call.Ignore({"is_stable"});
  if (call.DTypeOption("index_type", DType::kInt32) != DType::kInt32) call.RefuseOption("index_type");
  return ApplyAll("TopKV2", {x, call.Has("k") ? IndexOperand(call, "k") : IntBeside(x, 1)},
                  {{"sorted", call.Bool("sorted", true)}});
}

constexpr LayerDef kReductionFunctions[] = {
    FunctionRow("tf.reduce_sum ops.Sum", LowerReduction, "Sum", kReducing),
    FunctionRow("tf.reduce_mean ops.Mean ops.Average", LowerReduction, "Mean", kReducing),
    FunctionRow("tf.reduce_prod ops.Prod", LowerReduction, "Prod", kReducing),
    FunctionRow("tf.reduce_max ops.Max ops.Amax", LowerReduction, "Max", kReducing),
    FunctionRow("tf.reduce_min ops.Min ops.Amin", LowerReduction, "Min", kReducing),
    FunctionRow("tf.reduce_any ops.Any", LowerReduction, "Any", kReducing),
    FunctionRow("tf.reduce_all ops.All", LowerReduction, "All", kReducing),
    FunctionRow("tf.reduce_variance ops.Var", LowerVariance, "", kReducing),
    FunctionRow("tf.reduce_std ops.Std", LowerVariance, "Sqrt", kReducing),
    FunctionRow("tf.moments ops.Moments", LowerMoments, "", kReducing),
    FunctionRow("tf.reduce_logsumexp ops.Logsumexp", LowerLogSumExp, "", kReducing),
    FunctionRow("tf.count_nonzero ops.CountNonzero", LowerCountNonzero, "", kReducing),
    FunctionRow("tf.norm ops.Norm", LowerNorm, "", kReducing),
    FunctionRow("tf.l2_normalize ops.Normalize", LowerUnitLength, "", kReducing),
    FunctionRow("tf.clip_by_norm", LowerClipByNorm, "", kReducing),
    FunctionRow("ops.LayerNorm", LowerLayerNormFunction, "", "inputs|x gamma beta"),
    FunctionRow("ops.RMSNorm", LowerLayerNormFunction, "Rms", "inputs|x gamma|scale"),
    FunctionRow("tf.argmax ops.Argmax", LowerArgExtremum, "ArgMax", kReducing),
    FunctionRow("tf.argmin ops.Argmin", LowerArgExtremum, "ArgMin", kReducing),
    FunctionRow("tf.cumsum ops.Cumsum", LowerScan, "Cumsum"),
    FunctionRow("tf.cumprod ops.Cumprod", LowerScan, "Cumprod"),
    FunctionRow("ops.Diff", LowerDifferences),
    FunctionRow("tf.sort ops.Sort", LowerSort),
    FunctionRow("tf.argsort ops.Argsort", LowerSort, "", kOneOperand, 1),
    FunctionRow("tf.top_k ops.TopK", LowerTopK),
};

}  // namespace

std::span<const LayerDef> ReductionFunctions() { return kReductionFunctions; }

}  // namespace tensorctl::keras
