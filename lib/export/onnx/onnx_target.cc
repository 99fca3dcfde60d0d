#include "lib/export/onnx/onnx_target.h"

#include <algorithm>

#include "lib/base/cast.h"
#include "lib/base/text.h"
#include "lib/formats/onnx/read_onnx.h"
#include "lib/formats/onnx/schema.h"

namespace tensorctl::exporter {
namespace to_onnx {
namespace {

constexpr DTypeSet kSingles{DType::kFloat32};
constexpr DTypeSet kArithmetic = kFloats | kIndexTypes;
constexpr DTypeSet kMovable = kReals | kBools | kStrings | DTypeSet{DType::kFloat16};

// The dtypes that ONNX Runtime has kernels for on a CPU, which are fewer than the standard allows.
struct KernelGroup {
  std::string_view ops;
  DTypeSet dtypes;
  int opset = 0;
  int input = 0;  // That has the dtype.
};

constexpr KernelGroup kKernels[] = {
    {"Split Tile Identity Reshape Flatten Squeeze Unsqueeze Transpose Concat Slice Gather GatherND Shape Expand",
     kMovable},
    {"ReverseSequence ScatterND", kArithmetic | kBools | DTypeSet{DType::kUInt8, DType::kInt8}},
    {"Cast", kReals | kBools | DTypeSet{DType::kFloat16}},
    {"Pad", kArithmetic | DTypeSet{DType::kUInt8, DType::kInt8}},
    {"Where", kArithmetic | kStrings | DTypeSet{DType::kUInt8}, 0, 1},
    {"Add Sub Mul Div Max Min Mod Neg Abs Sign Clip Less LessOrEqual Greater GreaterOrEqual MatMul ReduceSum ReduceMax "
     "ReduceMin CumSum TopK Range",
     kArithmetic},
    {"Equal", kArithmetic | kBools},
    {"Equal", kStrings, 19},
    {"ArgMax ArgMin", kFloats | DTypeSet{DType::kInt32}},
    {"ReduceProd", kSingles | kIndexTypes},
    {"Floor Ceil Pow Reciprocal Sqrt Exp Log Sin Round IsNaN Relu Sigmoid Tanh Softmax LogSoftmax ReduceMean Gemm "
     "MaxPool "
     "DepthToSpace SpaceToDepth",
     kFloats},
    {"Erf Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh LeakyRelu PRelu Elu Selu Softplus Softsign "
     "HardSigmoid HardSwish Gelu Conv ConvTranspose AveragePool GlobalAveragePool LRN LayerNormalization Resize "
     "NonMaxSuppression LSTM GRU RNN RandomUniformLike RandomNormalLike",
     kSingles},
    {"And Or Not NonZero If", kBools},
    {"Loop", kBools, 0, 1},
    {"ConstantOfShape", kIndexTypes},
    {"BitwiseAnd BitwiseOr BitwiseXor BitwiseNot", kInts, 18},
    {"StringConcat RegexFullMatch", kStrings, 20},
    {"ai.onnx.ml.LabelEncoder", kStrings | kIndexTypes},
};

bool IsAmong(std::string_view op, std::string_view ops) { return std::ranges::count(SplitText(ops, ' '), op) > 0; }

class OnnxTarget : public Target {
 public:
  std::string_view name() const override { return "ONNX"; }
  std::span<const std::span<const LoweringRow>> tables() const override { return tables_; }

  void Check(const TargetModel& model, const TargetNode& node) const override {
    for (const TensorIds* ids : {&node.inputs, &node.outputs}) {
      for (const TensorId id : *ids) {
        if (id != kAbsent) CheckTensor(model.tensors[id]);
      }
    }
    // It copies only the first string of each block.
    if (node.op == "Gather" && model.tensors[node.inputs[0]].dtype == DType::kString &&
        model.tensors[node.inputs[0]].shape.rank() != 1)
      FailUnsupported("ONNX Runtime gathers strings correctly only from a vector");
    DType dtype = DType::kUnknown;
    for (auto [group, end] = kernels_.equal_range(node.op); group != end; ++group) {
      dtype = model.tensors[node.inputs[group->second->input]].dtype;
      if (!group->second->dtypes.contains(dtype)) continue;
      const int needed = node.attrs.Find("reduction") != nullptr ? 16 : group->second->opset;
      if (opset < needed) FailUnsupported("it needs --opset {} or later", needed);
      return;
    }
    if (dtype == DType::kUnknown) Fail(ErrorKind::kInternal, "{} is not in the table of kernels", node.op);
    FailUnsupported("ONNX Runtime has no {} for {}", node.op, dtype);
  }

  TensorId Copy(LoweringCall& call, TensorId tensor) const override {
    return call.EmitAs({call.tensor(tensor).dtype, call.tensor(tensor).shape}, "Identity", {tensor});
  }

  void CheckEnd(const TargetTensor& tensor, bool /*is_output*/) const override {
    CheckTensor(tensor);
    if (!tensor.shape.has_rank()) FailUnsupported("its rank is not known; --shape may settle it");
  }

  IntegerForm IntegerFormOf(const TargetModel& model, const TargetNode& node) const override {
    using enum IntegerForm::Kind;
    if (IsAmong(node.op, "Conv ConvTranspose Gemm MatMul")) {
      const TargetTensor& weights = model.tensors[node.inputs[1]];
      if (!weights.value) return node.op == "MatMul" ? IntegerForm{kRescaling, {0, 1}} : IntegerForm();
      const int axis = node.op == "Conv" ? 0 : weights.shape.rank() == 2 || node.op == "ConvTranspose" ? 1 : -1;
      return {kRescaling, {0}, {1}, axis, node.inputs.size() > 2 ? 2 : -1, {}, true, true};
    }
    if (IsAmong(node.op, "LSTM GRU RNN")) return {.weights = {1, 2}, .channel_axis = 1, .is_layer = true};
    if (IsAmong(node.op, "Add Mul"))
      return {.kind = kRescaling, .activations = {0, 1}, .absorbs_clamp = true, .is_sum = node.op == "Add"};
    if (IsAmong(node.op, "Relu Clip")) return {.kind = kRescaling, .activations = {0}, .is_clamp = true};
    if (IsAmong(node.op, "Sigmoid LeakyRelu AveragePool GlobalAveragePool Resize")) return {kRescaling, {0}};
    if (node.op == "Concat") {
      const Ints all = AxesFrom(0, static_cast<int>(node.inputs.size()));
      return {kMoving, {all.begin(), all.end()}};
    }
    if (IsAmong(node.op, "MaxPool Reshape Flatten Squeeze Unsqueeze Transpose Gather Slice")) return {kMoving, {0}};
    return {};
  }

  TargetNode Conversion(TargetModel& model, TensorId from, TensorId to) const override {
    const bool quantizes = !!model.tensors[to].quantization;
    const TargetTensor integers = model.tensors[quantizes ? to : from];
    const Quantization& quantization = integers.quantization;
    if (!quantization) return {"Cast", {from}, {to}, {{"to", model.tensors[to].dtype}}};
    const Shape shape = quantization.is_per_channel() ? Shape{std::ssize(quantization.scales)} : Shape();
    const Tensor zero_points = Cast(Tensor::Vector(quantization.zero_points), integers.dtype);
    TargetNode node{
        quantizes ? "QuantizeLinear" : "DequantizeLinear",
        {from, model.AddConstant(integers.name + "/scale", Tensor::Vector(quantization.scales).Reshaped(shape)),
         model.AddConstant(integers.name + "/zero_point", zero_points.Reshaped(shape))},
        {to}};
    if (quantization.is_per_channel()) node.attrs.Set("axis", int64_t{quantization.axis});
    return node;
  }

  bool IsConversion(const TargetNode& node) const override {
    return node.op == "QuantizeLinear" || node.op == "DequantizeLinear";
  }
  bool has_integer_ops() const override { return false; }
  // With signed weights, ONNX Runtime's sums saturate on an x86 processor that lacks VNNI.
  DType byte_type() const override { return DType::kUInt8; }

  EncodedModel Encode(const TargetModel& model, const std::string& external_name) const override {
    return EncodeModel(model, *this, external_name);
  }

  Model Decode(EncodedModel encoded) const override {
    Bytes external = Bytes::Of(std::move(encoded.external));
    Model model;
    DecodeOnnx(
        Bytes::Of(std::move(encoded.file)), [&](std::string_view) { return external; }, model);
    return model;
  }

 private:
  static void CheckTensor(const TargetTensor& tensor) {
    if (!kMovable.contains(tensor.dtype)) FailUnsupported("ONNX Runtime has no tensors of {}", tensor.dtype);
    if (tensor.value && tensor.dtype == DType::kString &&
        !std::ranges::all_of(tensor.value.values<std::string>(), IsUtf8))
      FailUnsupported("ONNX's strings are UTF-8, and a constant of it is not");
  }

  static std::multimap<std::string_view, const KernelGroup*, std::less<>> KernelsByOp() {
    std::multimap<std::string_view, const KernelGroup*, std::less<>> kernels;
    for (const KernelGroup& group : kKernels) {
      for (const std::string_view op : SplitText(group.ops, ' ')) kernels.emplace(op, &group);
    }
    return kernels;
  }

  const std::array<std::span<const LoweringRow>, 5> tables_ = {ArithmeticRows(), ArrayRows(), ControlRows(),
                                                               LayerRows(), ViewRows()};
  const std::multimap<std::string_view, const KernelGroup*, std::less<>> kernels_ = KernelsByOp();
};

}  // namespace
}  // namespace to_onnx

std::unique_ptr<Target> MakeOnnxTarget(int opset) {
  auto target = std::make_unique<to_onnx::OnnxTarget>();
  target->opset = opset != 0 ? opset : onnx::kDefaultOpset;
  return target;
}

}  // namespace tensorctl::exporter
