#include "lib/export/tflite/tflite_target.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/formats/tflite/read_tflite.h"

namespace tensorctl::exporter {
namespace to_tflite {
namespace {

class TfliteTarget : public Target {
 public:
  std::string_view name() const override { return "TFLite"; }
  std::span<const std::span<const LoweringRow>> tables() const override { return tables_; }
  void Check(const TargetModel& model, const TargetNode& node) const override { CheckBuiltin(model, node); }

  TensorId Copy(LoweringCall& call, TensorId tensor) const override {
    const TensorInfo info{call.tensor(tensor).dtype, call.tensor(tensor).shape};
    const TensorId shape = FixedReshape(info.shape) || info.shape.is_known()
                               ? Int32s(call, info.shape.dims())
                               : call.EmitAs({DType::kInt32, {info.shape.rank()}}, "SHAPE", {tensor});
    return call.EmitAs(info, "RESHAPE", {tensor, shape});
  }

  void CheckEnd(const TargetTensor& tensor, bool is_output) const override {
    constexpr DTypeSet kTaken =
        kIndexTypes | kBools | kStrings | DTypeSet{DType::kFloat32, DType::kUInt8, DType::kInt8, DType::kInt16};
    if (!kTaken.contains(tensor.dtype)) FailUnsupported("LiteRT does not compute in {}", tensor.dtype);
    if (is_output && tensor.dtype == DType::kString) FailUnsupported("a string cannot be written as an output");
    if (!tensor.shape.has_rank()) FailUnsupported("its rank is not known; --shape may settle it");
  }

  IntegerForm IntegerFormOf(const TargetModel& model, const TargetNode& node) const override {
    using enum IntegerForm::Kind;
    const auto is = [&](std::string_view ops) { return std::ranges::count(SplitText(ops, ' '), node.op) > 0; };
    if (is("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV")) {
      if (!model.tensors[node.inputs[1]].value) return {};
      const int image = is("TRANSPOSE_CONV") ? 2 : 0;
      return {.kind = kRescaling,
              .activations = {image},
              .weights = {1},
              .channel_axis = is("DEPTHWISE_CONV_2D") ? 3 : 0,
              .bias = image == 0 ? 2 : 3,
              .is_layer = true,
              .is_hybrid = image == 0};
    }
    if (is("UNIDIRECTIONAL_SEQUENCE_LSTM"))
      return {.weights = {1, 2, 3, 4, 5, 6, 7, 8}, .is_layer = true, .is_hybrid = true};
    if (node.outputs.empty() || model.tensors[node.outputs[0]].shape.rank() > 4) return {};
    if (is("ADD SUB MUL BATCH_MATMUL")) return {.kind = kRescaling, .activations = {0, 1}, .is_sum = is("ADD SUB")};
    if (is("MEAN SUM RELU RELU6 LEAKY_RELU HARD_SWISH GELU")) return {kRescaling, {0}};
    if (is("SOFTMAX LOGISTIC")) return {.kind = kFixed, .activations = {0}, .fixed = {{1.0F / 256}, {-128}}};
    if (is("TANH")) return {.kind = kFixed, .activations = {0}, .fixed = {{1.0F / 128}, {0}}};
    if (is("CONCATENATION PACK MAXIMUM MINIMUM")) {
      const Ints all = AxesFrom(0, static_cast<int>(node.inputs.size()));
      return {kMoving, {all.begin(), all.end()}};
    }
    if (is("SPLIT")) return {kMoving, {1}};
    if (is("RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE SLICE STRIDED_SLICE SPLIT_V UNPACK GATHER PAD MIRROR_PAD MAX_POOL_2D "
           "AVERAGE_POOL_2D "
           "REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR DEPTH_TO_SPACE SPACE_TO_DEPTH "
           "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND"))
      return {kMoving, {0}};
    return {};
  }

  TargetNode Conversion(TargetModel& model, TensorId from, TensorId to) const override {
    return {model.tensors[to].quantization ? "QUANTIZE" : "DEQUANTIZE", {from}, {to}};
  }

  bool IsConversion(const TargetNode& node) const override { return node.op == "QUANTIZE" || node.op == "DEQUANTIZE"; }
  bool has_integer_ops() const override { return true; }
  DType byte_type() const override { return DType::kInt8; }

  EncodedModel Encode(const TargetModel& model, const std::string& /*external_name*/) const override {
    return {EncodeModel(model, *this)};
  }

  Model Decode(EncodedModel encoded) const override {
    Model model;
    ReadTflite(ModelFile(Bytes::Of(std::move(encoded.file))), {}, model);
    return model;
  }

 private:
  const std::array<std::span<const LoweringRow>, 4> tables_ = {ArithmeticRows(), ArrayRows(), ControlRows(),
                                                               LayerRows()};
};

}  // namespace
}  // namespace to_tflite

std::unique_ptr<Target> MakeTfliteTarget() { return std::make_unique<to_tflite::TfliteTarget>(); }

}  // namespace tensorctl::exporter
