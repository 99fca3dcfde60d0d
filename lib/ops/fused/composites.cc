// Ops that stand for other nodes. Building a flow puts those in their place, so they need no kernel.
#include "lib/ops/fused/composites.h"

#include <array>

#include "lib/base/cast.h"
#include "lib/ops/op.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

class Decomposer {
 public:
  Decomposer(const AttrMap& attrs, size_t input_count) : attrs_(attrs), input_count_(input_count) {}

  std::vector<Piece> WithFusedOps(std::string_view first) {
    constexpr std::string_view kUnary[] = {"Relu", "Relu6", "Elu", "Tanh", "Sigmoid"};
    size_t value = Add(first, {NextInput(), NextInput()}, attrs_);
    for (const std::string& op : attrs_.Strings("fused_ops")) {
      if (op == "BiasAdd") {
        value = Add(op, {value, NextInput()}, attrs_);
      } else if (op == "Add" || op == "AddV2" || op == "Prelu") {
        value = Add(op, {value, NextInput()});
      } else if (op == "FusedBatchNorm") {
        AttrMap attrs = attrs_;
        attrs.Set("is_training", false);
        attrs.Set("U", DType::kFloat32);
        value = Add("FusedBatchNormV3", {value, NextInput(), NextInput(), NextInput(), NextInput()}, std::move(attrs));
      } else if (op == "LeakyRelu") {
        value = Add(op, {value}, {{"alpha", attrs_.Float("leakyrelu_alpha")}});
      } else if (std::ranges::count(kUnary, op) > 0) {
        value = Add(op, {value});
      } else if (op != "NoOp") {  // TensorFlow.js writes that where there is no bias.
        FailUnsupported("the fused op {} is not supported", op);
      }
    }
    return std::move(pieces_);
  }

  std::vector<Piece> PaddedConvolution() {
    Add("Conv2D", {Add("MirrorPad", {NextInput(), NextInput()}, attrs_), NextInput()}, attrs_);
    return std::move(pieces_);
  }

  // As one scale and one offset, which can be folded into the layer before.
  std::vector<Piece> BatchNorm() {
    const auto [x, mean, variance, beta, gamma] =
        std::array{NextInput(), NextInput(), NextInput(), NextInput(), NextInput()};
    const size_t epsilon = Add("Const", {});
    const auto* dtype = attrs_.FindAs<DType>("T");
    pieces_.back().value =
        Cast(Tensor::Scalar(attrs_.Float("variance_epsilon")), dtype != nullptr ? *dtype : DType::kFloat32);
    size_t scale = Add("Rsqrt", {Add("AddV2", {variance, epsilon})});
    if (attrs_.Bool("scale_after_normalization")) scale = Add("Mul", {scale, gamma});
    const size_t offset = Add("Sub", {beta, Add("Mul", {mean, scale})});
    Add("AddV2", {Add("Mul", {x, scale}), offset});
    return std::move(pieces_);
  }

 private:
  size_t Add(std::string_view op, std::vector<size_t> operands, AttrMap attrs = {}) {
    pieces_.push_back({OpHandle{FindOp(op)->name}, std::move(operands), std::move(attrs)});
    return input_count_ + pieces_.size() - 1;
  }

  size_t NextInput() {
    Require(next_input_ < input_count_, "its fused_ops need more arguments than it has");
    return next_input_++;
  }

  const AttrMap& attrs_;
  const size_t input_count_;
  size_t next_input_ = 0;
  std::vector<Piece> pieces_;
};

Kernel ReplacedCpu(const PrepareContext& /*c*/) { Fail(ErrorKind::kInternal, "this op is replaced before it runs"); }

constexpr OpDef Composite(std::string_view name, std::string_view inputs, std::string_view outputs,
                          std::string_view attrs) {
  return OpDef{name, inputs, outputs, attrs, InferNothing, ReplacedCpu}.As(OpRole::kComposite);
}

constexpr OpDef kOps[] = {
    Composite("_FusedConv2D", "input: T; filter: T; args: num_args * T", "output: T",
              "T: {floats}; TArgs: list(type) = []; num_args: int >= 0; num_host_args: int = 0; strides: list(int); "
              "padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []; data_format: {'NHWC', "
              "'NCHW'} = 'NHWC'; "
              "filter_format: {'HWIO'} = 'HWIO'; dilations: list(int) = [1, 1, 1, 1]; use_cudnn_on_gpu: bool = true; "
              "fused_ops: list(string) = []; epsilon: float = 0.0001; leakyrelu_alpha: float = 0.2"),
    Composite("FusedDepthwiseConv2dNative", "input: T; filter: T; args: num_args * T", "output: T",
              "T: {floats}; num_args: int >= 0; strides: list(int); padding: {'SAME', 'VALID', 'EXPLICIT'}; "
              "explicit_paddings: list(int) = []; data_format: {'NHWC', 'NCHW'} = 'NHWC'; dilations: list(int) = [1, "
              "1, 1, 1]; "
              "fused_ops: list(string) = []; epsilon: float = 0.0001; leakyrelu_alpha: float = 0.2"),
    Composite("_FusedMatMul", "a: T; b: T; args: num_args * T", "product: T",
              "transpose_a: bool = false; transpose_b: bool = false; T: {floats}; num_args: int >= 0; "
              "fused_ops: list(string) = []; epsilon: float = 0.0001; leakyrelu_alpha: float = 0.2"),
    Composite("FusedPadConv2D", "input: T; paddings: int32; filter: T", "output: T",
              "T: {floats}; mode: {'REFLECT', 'SYMMETRIC'}; strides: list(int); padding: {'SAME', "
              "'VALID'}"),
    Composite("BatchNormWithGlobalNormalization", "t: T; m: T; v: T; beta: T; gamma: T", "result: T",
              "T: {number}; variance_epsilon: float; scale_after_normalization: bool"),
};

}  // namespace

std::vector<Piece> PiecesOf(const OpNode& node, size_t input_count) {
  Decomposer decomposer(node.attrs, input_count);
  const std::string_view op = node.op->name;
  if (op == "_FusedConv2D") return decomposer.WithFusedOps("Conv2D");
  if (op == "FusedDepthwiseConv2dNative") return decomposer.WithFusedOps("DepthwiseConv2dNative");
  if (op == "_FusedMatMul") return decomposer.WithFusedOps("MatMul");
  return op == "FusedPadConv2D" ? decomposer.PaddedConvolution() : decomposer.BatchNorm();
}

std::span<const OpDef> CompositeOps() { return kOps; }

}  // namespace tensorctl
