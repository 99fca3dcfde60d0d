#include "lib/formats/tflite/operator_call.h"

#include <algorithm>
#include <unordered_map>

#include "lib/base/cast.h"
#include "lib/base/text.h"

namespace tensorctl::tflite {
namespace {

const OperatorDef& RowOfOperator(const std::string& name, bool is_custom) {
  static const auto rows = [] {
    std::unordered_map<std::string_view, const OperatorDef*> by_name;
    for (const auto table :
         {ArithmeticOperators, ArrayOperators, ControlOperators, DetectionOperators, LandmarkOperators, LayerOperators,
          MediaPipeOperators, RecurrentOperators, StableHloOperators}) {
      for (const OperatorDef& row : table()) by_name.emplace(row.name, &row);
    }
    return by_name;
  }();
  static constexpr OperatorDef kFlex{"Flex", LowerFlex};
  if (const auto found = rows.find(name); found != rows.end()) return *found->second;
  if (is_custom && name.starts_with(kFlex.name)) return kFlex;
  constexpr std::string_view kCompiled[] = {"ethos-u", "edgetpu-custom-op", "DISPATCH_OP", "NeutronGraph", "DELEGATE"};
  if (std::ranges::count(kCompiled, name) > 0)
    FailUnsupported("{} holds code that was compiled for an accelerator; use the model that it was compiled from",
                    name);
  FailUnsupported("the {} op {} is not supported", is_custom ? "custom" : "builtin", name);
}

// Each run of `block_size` values along the last axis has its own scale.
Expr DequantizedBlocks(SubgraphWalk& walk, const Expr& integers, const schema::BlockQuantization& blocks) {
  if (blocks.block_size() <= 0 || CountOf(blocks.block_shape()) > 0)
    FailUnsupported("only blocks along the last axis are supported");
  const auto per_block = [&](int64_t tensor) { return Reshape(CastTo(walk.Value(tensor), DType::kFloat32), {-1, 1}); };
  Expr rows = Reshape(CastTo(integers, DType::kFloat32), {-1, blocks.block_size()});
  if (blocks.zero_points() >= 0) rows = rows - per_block(blocks.zero_points());
  return Reshape(rows * per_block(blocks.scales()), ExtentsOf(integers));
}

Expr AsTheFileHasIt(const OperatorCall& call, int i, Expr result) {
  const DType dtype = call.OutputType(i);
  const Shape stated = call.lowering().file.ShapeOf(call.OutputTensor(i));
  if (!result.shape().has_rank() && stated.rank() > 0 && !kHandles.contains(dtype))
    result = WithRank(result, stated.rank());
  if (result.dtype() == dtype) return result;
  const Quantization quantization = call.OutputQuantization(i);
  if (quantization && (kFloats | kHalves).contains(result.dtype()) && dtype != DType::kInt64)
    return Quantized(result, quantization, dtype, call.arithmetic);
  const auto both_are = [&](DTypeSet kind) { return kind.contains(dtype) && kind.contains(result.dtype()); };
  Require(both_are(kFloats | kHalves) || both_are(kIndexTypes | DTypeSet{DType::kInt16}),
          "its result is {}, but the file has {} for it", result.dtype(), dtype);
  return CastTo(result, dtype);
}

}  // namespace

Exprs LowerOperator(SubgraphWalk& walk, const schema::Operator& op) {
  const FlatModel& file = walk.lowering().file;
  const OperatorDef& row = RowOfOperator(file.NameOf(op), file.IsCustom(op));
  OperatorCall call(walk, op, row);
  Exprs results = row.lower(call);
  Require(std::ssize(results) == call.output_count(), "it has {}, but the file lists {}",
          Counted(std::ssize(results), "result"), call.output_count());
  for (int i = 0; i < call.output_count(); ++i) {
    results[i] = AsTheFileHasIt(call, i, results[i]);
    // Integers of fewer than 8 bits are held in bytes, but saturate at their own ends.
    if (const int bits = BitsOfPacked(call.OutputTensor(i).type()); bits > 0) {
      const int lowest = results[i].dtype() == DType::kInt8 ? -(1 << (bits - 1)) : 0;
      results[i] = Clip(results[i], lowest, lowest + (1 << bits) - 1);
    }
  }
  return results;
}

OperatorCall::OperatorCall(SubgraphWalk& walk, const schema::Operator& op, const OperatorDef& row)
    : arithmetic(row.arithmetic),
      walk_(walk),
      op_(op),
      row_(row),
      inputs_(IntsOf(op.inputs())),
      outputs_(IntsOf(op.outputs())) {}

const schema::Tensor& OperatorCall::InputTensor(int i) const {
  Require(Has(i), "it lacks input {}", i);
  return walk_.tensor(inputs_[i]);
}

const schema::Tensor& OperatorCall::OutputTensor(int i) const {
  Require(i < output_count(), "it lacks output {}", i);
  return walk_.tensor(outputs_[i]);
}

Expr OperatorCall::Input(int i) const {
  InputTensor(i);
  return walk_.Value(inputs_[i]);
}

Exprs OperatorCall::Inputs() const {
  Exprs all;
  for (int i = 0; i < input_count(); ++i) all.push_back(Input(i));
  return all;
}

Expr OperatorCall::Scalar(int i) const {
  const Expr input = Input(i);
  return input.shape().rank() == 0 ? input : Reshape(input, {});
}

Expr OperatorCall::Real(int i, const Expr& part, Arithmetic arithmetic) const {
  const schema::QuantizationParameters* stated = InputTensor(i).quantization();
  if (stated != nullptr && stated->details_type() != schema::QuantizationDetails::NONE) {
    if (stated->details_as_BlockQuantization() == nullptr)
      FailUnsupported("the quantization of input {} is not supported", i);
    return DequantizedBlocks(walk_, part, *stated->details_as_BlockQuantization());
  }
  const Quantization quantization = InputQuantization(i);
  // Old converters give scales to indexes too.
  const bool is_quantized =
      quantization && (kIntegerActivations.contains(part.dtype()) || arithmetic != Arithmetic::kFloat);
  return is_quantized ? Dequantized(part, quantization, arithmetic) : part;
}

Expr OperatorCall::Weights(int i, int x, Arithmetic dynamic) const {
  const DType dtype = DTypeOf(InputTensor(x).type());
  if (kIntegerActivations.contains(dtype)) return Real(i);
  Quantization quantization = InputQuantization(i);
  if (Input(i).dtype() != DType::kUInt8 || !quantization) return CastTo(Real(i, Input(i), dynamic), dtype);
  // Before there was a type for int8, such weights were called uint8.
  std::ranges::fill(quantization.zero_points, 0);
  return Dequantized(Apply("Bitcast", {Input(i)}, {{"type", DType::kInt8}}), quantization, dynamic);
}

Expr OperatorCall::Biased(const Expr& sums, int i, int x, int weights) const {
  if (!Has(i)) return sums;
  Expr bias = Input(i);
  // The converter gives every convolution one, and zeros would only stand between ops that can be fused.
  const bool is_known_float = bias.info.value && bias.dtype() == DType::kFloat32;
  if (is_known_float && std::ranges::count(bias.info.value.Aligned().values<float>(), 0.0F) == bias.info.value.size())
    return sums;
  if (bias.shape().rank() != 1) bias = Reshape(bias, {-1});
  // 16x8 has biases of 64 bits, for which TensorFlow has no quantized type, but they seldom need more than 32.
  if (bias.info.value && bias.dtype() == DType::kInt64) {
    const Tensor narrow = Cast(bias.info.value, DType::kInt32);
    if (narrow.ToInts() == bias.info.value.ToInts()) bias = ConstantBeside(bias, narrow);
  }
  const Quantization factors[] = {InputQuantization(x), InputQuantization(weights)};
  if (kIndexTypes.contains(bias.dtype()) && factors[0] && factors[1])
    bias = Dequantized(bias, QuantizationOfSums(factors[0], factors[1]));
  return Apply("BiasAdd", {sums, CastTo(bias, sums.dtype())});
}

Expr Activated(const Expr& x, schema::Activation activation) {
  using enum schema::Activation;
  if (activation == NONE) return x;
  if (activation == RELU_N1_TO_1) return Clip(x, -1, 1);
  if (activation == RELU || activation == RELU6 || activation == TANH)
    return Apply(activation == RELU ? "Relu" : activation == RELU6 ? "Relu6" : "Tanh", {x});
  FailUnsupported("the fused activation {} is not supported",
                  activation == SIGN_BIT ? "SIGN_BIT" : std::to_string(static_cast<int>(activation)));
}

Exprs LowerStored(OperatorCall& call) { return ApplyAll(call.op(), call.Inputs()); }

Exprs LowerReal(OperatorCall& call) {
  Exprs inputs;
  for (int i = 0; i < call.input_count(); ++i) inputs.push_back(call.Real(i));
  return ApplyAll(call.op(), inputs);
}

}  // namespace tensorctl::tflite
