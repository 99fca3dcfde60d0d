// Elementwise operators and reductions.
#include <algorithm>

#include "kernels/common/fixed_point.h"
#include "lib/formats/tflite/operator_call.h"

namespace tensorctl::tflite {
namespace {

template <class Options>
Exprs LowerActivatedBinary(OperatorCall& call) {
  const Expr x = call.Real(0);
  const std::string_view op = call.op() == "RealDiv" && kInts.contains(x.dtype()) ? "Div" : call.op();
  const Expr y = call.Real(1);
  if (x.dtype() == DType::kBool && op == "Mul") return {Apply("LogicalAnd", {x, y})};
  return {Activated(Apply(op, {x, y}), call.options<Options>().activation())};
}

// LiteRT compares bytes by their real values, rounded to 1/256.
Expr Comparable(const OperatorCall& call, int i) {
  const Expr x = call.Input(i);
  const Quantization quantization = call.InputQuantization(i);
  if (!quantization || !kInts.contains(x.dtype()) || SizeOf(x.dtype()) > 1) return call.Real(i);
  std::vector<int32_t> rounded;
  for (int32_t value = IntegerRangeOf(x.dtype()).lowest; rounded.size() < 256; ++value)
    rounded.push_back(Rescale((value - quantization.zero_point()) * 256, Multiplier::Of(quantization.scale())));
  return LookUp(ConstantBeside(x, Tensor::Vector(std::move(rounded))), x);
}

Exprs LowerComparison(OperatorCall& call) { return {Apply(call.op(), {Comparable(call, 0), Comparable(call, 1)})}; }

// The largest or smallest of some integers is that of their real values, if all have the result's quantization.
bool KeepsQuantization(const OperatorCall& call, int inputs) {
  for (int i = 0; i < inputs; ++i) {
    if (call.InputQuantization(i) != call.OutputQuantization()) return false;
  }
  return true;
}

Exprs LowerExtreme(OperatorCall& call) { return KeepsQuantization(call, 2) ? LowerStored(call) : LowerReal(call); }

// An axis may be named twice.
Expr ReducedAxes(const OperatorCall& call, const Expr& x) {
  Expr axes = call.Input(1);
  if (!axes.info.value || x.shape().rank() <= 0) return axes;
  Ints distinct;
  for (const int64_t axis : axes.info.value.ToInts()) {
    if (std::ranges::count(distinct, NormalizeAxis(axis, x.rank())) == 0)
      distinct.push_back(NormalizeAxis(axis, x.rank()));
  }
  return std::ssize(distinct) == axes.shape().size() ? axes : IntsBeside(x, distinct);
}

Exprs LowerReduction(OperatorCall& call) {
  const bool picks = (call.op() == "Max" || call.op() == "Min") && KeepsQuantization(call, 1);
  const Expr x = picks ? call.Input(0) : call.Real(0);
  return {Apply(call.op(), {x, ReducedAxes(call, x)},
                {{"keep_dims", call.options<schema::ReducerOptions>().keeps_axes()}})};
}

Exprs LowerArgExtreme(OperatorCall& call) {
  return {Apply(call.op(), {call.Input(0), call.Scalar(1)}, {{"output_type", call.OutputType()}})};
}

Exprs LowerQuantize(OperatorCall& call) {
  if (!call.InputQuantization(0)) return {call.Input(0)};
  call.arithmetic = Arithmetic::kRequantize;
  return {call.Real(0, call.Input(0),
                    call.Input(0).dtype() == DType::kInt32 ? Arithmetic::kRequantize : Arithmetic::kFloat)};
}

Exprs LowerDequantize(OperatorCall& call) { return {CastTo(call.Real(0), call.OutputType())}; }

Exprs LowerGelu(OperatorCall& call) {
  const bool is_approximate = call.options<schema::GeluOptions>().is_approximate();
  call.arithmetic = is_approximate ? Arithmetic::kGeluTanh : Arithmetic::kGelu;
  return {Gelu(call.Real(0), is_approximate)};
}

Exprs LowerHardSwish(OperatorCall& call) {
  const Expr x = call.Real(0);
  return {x * Apply("Relu6", {x + 3}) * (1.0 / 6)};
}

Exprs LowerLeakyRelu(OperatorCall& call) {
  return {Apply("LeakyRelu", {call.Real(0)}, {{"alpha", call.options<schema::LeakyReluOptions>().alpha()}})};
}

Exprs LowerFakeQuant(OperatorCall& call) {
  const auto& options = call.options<schema::FakeQuantOptions>();
  return {Apply("FakeQuantWithMinMaxArgs", {call.Input(0)},
                {{"min", options.min()},
                 {"max", options.max()},
                 {"num_bits", int64_t{options.bits()}},
                 {"narrow_range", options.is_narrow()}})};
}

Exprs LowerBucketize(OperatorCall& call) {
  const std::vector<float> boundaries = ValuesOf(call.options<schema::BucketizeOptions>().boundaries());
  return {Apply("Bucketize", {call.Input(0)}, {{"boundaries", Attr::ListOf(boundaries)}})};
}

Exprs LowerCumsum(OperatorCall& call) {
  const auto& options = call.options<schema::CumsumOptions>();
  return {Apply("Cumsum", {call.Real(0), call.Scalar(1)},
                {{"exclusive", options.is_exclusive()}, {"reverse", options.is_reversed()}})};
}

Exprs LowerUnsortedSegments(OperatorCall& call) {
  return {Apply(call.op(), {call.Real(0), call.Input(1), call.Scalar(2)})};
}

// An input that is shorter than the transform is padded with zeros.
Exprs LowerFourier(OperatorCall& call) {
  const Expr x = call.Input(0);
  const Expr lengths = call.Input(1);
  Require(x.rank() >= 2, "its input is {}, but needs two axes", x.shape());
  Extents amounts;
  for (const int axis : {0, 1}) {
    const Extent length = Reshape(SliceAxis(lengths, 0, axis, 1), {});
    amounts.insert(amounts.end(), {0, Larger(length - ExtentOf(x, x.rank() - 2 + axis), 0)});
  }
  return {Apply("RFFT2D", {PadAxes(x, x.rank() - 2, amounts), lengths})};
}

Exprs LowerComplexPart(OperatorCall& call) {
  return {Apply(call.op(), {call.Input(0)}, {{"Tout", call.OutputType()}})};
}

Exprs LowerRandom(OperatorCall& call) {
  const auto& options = call.options<schema::RandomOptions>();
  AttrMap attrs = {{"seed", options.seed()}, {"seed2", options.seed2()}};
  attrs.Set(call.input_count() > 1 ? "output_dtype" : "dtype", call.OutputType());
  Exprs inputs = call.Inputs();
  if (inputs.size() > 1) inputs[1] = call.Scalar(1);
  return {Apply(call.op(), inputs, attrs)};
}

using enum Arithmetic;

constexpr OperatorDef kOps[] = {
    {"ADD", LowerActivatedBinary<schema::AddOptions>, "AddV2", kAdd},
    {"SUB", LowerActivatedBinary<schema::SubOptions>, "Sub", kAdd},
    {"MUL", LowerActivatedBinary<schema::MulOptions>, "Mul", kMul},
    {"DIV", LowerActivatedBinary<schema::DivOptions>, "RealDiv"},
    {"SQUARED_DIFFERENCE", LowerReal, "SquaredDifference", kSquaredDifference},
    {"PRELU", [](OperatorCall& call) { return Exprs{Prelu(call.Real(0), call.Real(1))}; }, "", kPrelu},
    {"MAXIMUM", LowerExtreme, "Maximum"},
    {"MINIMUM", LowerExtreme, "Minimum"},
    {"POW", LowerReal, "Pow"},
    {"FLOOR_DIV", LowerReal, "FloorDiv"},
    {"FLOOR_MOD", LowerReal, "FloorMod"},
    {"ATAN2", LowerReal, "Atan2"},
    {"ADD_N", LowerReal, "AddN"},
    {"BITWISE_XOR", LowerStored, "BitwiseXor"},
    {"RIGHT_SHIFT", LowerStored, "RightShift"},
    {"LOGICAL_AND", LowerStored, "LogicalAnd"},
    {"LOGICAL_OR", LowerStored, "LogicalOr"},
    {"LOGICAL_NOT", LowerStored, "LogicalNot"},

    {"EQUAL", LowerComparison, "Equal"},
    {"NOT_EQUAL", LowerComparison, "NotEqual"},
    {"LESS", LowerComparison, "Less"},
    {"LESS_EQUAL", LowerComparison, "LessEqual"},
    {"GREATER", LowerComparison, "Greater"},
    {"GREATER_EQUAL", LowerComparison, "GreaterEqual"},

    {"RELU", LowerReal, "Relu", kClamp},
    {"RELU6", LowerReal, "Relu6", kClamp},
    {"RELU_N1_TO_1", [](OperatorCall& call) { return Exprs{Clip(call.Real(0), -1, 1)}; }, "", kClamp},
    {"RELU_0_TO_1", [](OperatorCall& call) { return Exprs{Clip(call.Real(0), 0, 1)}; }, "", kClamp},
    {"LEAKY_RELU", LowerLeakyRelu, "", kLeakyRelu},
    {"HARD_SWISH", LowerHardSwish, "", kHardSwish},
    {"GELU", LowerGelu},
    {"ELU", LowerReal, "Elu", kElu},
    {"LOGISTIC", LowerReal, "Sigmoid", kLogistic},
    {"TANH", LowerReal, "Tanh", kTanh},
    {"ABS", LowerReal, "Abs", kAbs},
    {"EXP", LowerReal, "Exp", kExp},
    {"LOG", LowerReal, "Log", kLog},
    {"SQRT", LowerReal, "Sqrt", kSqrt},
    {"RSQRT", LowerReal, "Rsqrt", kRsqrt},
    {"SQUARE", LowerReal, "Square"},
    {"NEG", LowerReal, "Neg"},
    {"SIGN", LowerReal, "Sign"},
    {"SIN", LowerReal, "Sin"},
    {"COS", LowerReal, "Cos"},
    {"FLOOR", LowerReal, "Floor"},
    {"CEIL", LowerReal, "Ceil"},
    {"ROUND", LowerReal, "Round"},
    {"ZEROS_LIKE", LowerReal, "ZerosLike"},

    {"QUANTIZE", LowerQuantize},
    {"DEQUANTIZE", LowerDequantize},
    {"FAKE_QUANT", LowerFakeQuant},
    {"CAST", [](OperatorCall& call) { return Exprs{CastTo(call.Input(0), call.OutputType())}; }},
    {"BITCAST",
     [](OperatorCall& call) {
       return Exprs{Apply("Bitcast", call.Inputs(), {{"type", call.OutputType()}})};
     }},
    {"BUCKETIZE", LowerBucketize},

    {"MEAN", LowerReduction, "Mean", kMean},
    {"SUM", LowerReduction, "Sum", kSum},
    {"REDUCE_PROD", LowerReduction, "Prod"},
    {"REDUCE_MAX", LowerReduction, "Max"},
    {"REDUCE_MIN", LowerReduction, "Min"},
    {"REDUCE_ANY", LowerReduction, "Any"},
    {"REDUCE_ALL", LowerReduction, "All"},
    {"ARG_MAX", LowerArgExtreme, "ArgMax"},
    {"ARG_MIN", LowerArgExtreme, "ArgMin"},
    {"TOPK_V2",
     [](OperatorCall& call) {
       return ApplyAll("TopKV2", {call.Input(0), call.Scalar(1)});
     }},
    {"CUMSUM", LowerCumsum},
    {"SEGMENT_SUM", LowerReal, "SegmentSum"},
    {"UNSORTED_SEGMENT_SUM", LowerUnsortedSegments, "UnsortedSegmentSum"},
    {"UNSORTED_SEGMENT_PROD", LowerUnsortedSegments, "UnsortedSegmentProd"},
    {"UNSORTED_SEGMENT_MAX", LowerUnsortedSegments, "UnsortedSegmentMax"},
    {"UNSORTED_SEGMENT_MIN", LowerUnsortedSegments, "UnsortedSegmentMin"},

    {"RFFT2D", LowerFourier},
    {"REAL", LowerComplexPart, "Real"},
    {"IMAG", LowerComplexPart, "Imag"},
    {"COMPLEX_ABS", LowerComplexPart, "ComplexAbs"},
    {"RANDOM_UNIFORM", LowerRandom, "RandomUniform"},
    {"RANDOM_STANDARD_NORMAL", LowerRandom, "RandomStandardNormal"},
    {"MULTINOMIAL", LowerRandom, "Multinomial"},
};

}  // namespace

std::span<const OperatorDef> ArithmeticOperators() { return kOps; }

}  // namespace tensorctl::tflite
