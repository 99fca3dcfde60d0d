#include "lib/analysis/composites.h"

#include <algorithm>
#include <array>

#include "lib/analysis/flow_stages.h"
#include "lib/base/cast.h"

namespace tensorctl {
namespace {

class Decomposer {
 public:
  Decomposer(const AttrMap& attrs, size_t input_count) : attrs_(attrs), input_count_(input_count) {}

  std::vector<Piece> WithFusedOps(const char* first) {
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
  size_t Add(std::string op, std::vector<size_t> operands, AttrMap attrs = {}) {
    pieces_.push_back({std::move(op), std::move(operands), std::move(attrs)});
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

// The pieces wait for what the composite waited for.
Port AddPieces(Flow& flow, int index) {
  const FlowNode source = flow.nodes[index];
  std::vector<Port> values = source.inputs;
  for (Piece& piece : PiecesOf(source.op_name, source.attrs, values.size())) {
    if (piece.value) {
      values.push_back(flow.Add(MakeConstant(source.name, piece.value)));
      continue;
    }
    std::vector<Port> inputs;
    inputs.reserve(piece.operands.size());
    for (const size_t operand : piece.operands) inputs.push_back(values[operand]);
    FlowNode node = MakeNode(source.name, piece.op, std::move(inputs), std::move(piece.attrs));
    node.control_inputs = source.control_inputs;
    node.line = source.line;
    values.push_back(flow.Add(std::move(node)));
  }
  return values.back();
}

}  // namespace

bool IsComposite(std::string_view op) {
  constexpr std::string_view kComposites[] = {"_FusedConv2D", "FusedDepthwiseConv2dNative", "_FusedMatMul",
                                              "FusedPadConv2D", "BatchNormWithGlobalNormalization"};
  return std::ranges::count(kComposites, op) > 0;
}

std::vector<Piece> PiecesOf(std::string_view op, const AttrMap& attrs, size_t input_count) {
  Decomposer decomposer(attrs, input_count);
  if (op == "_FusedConv2D") return decomposer.WithFusedOps("Conv2D");
  if (op == "FusedDepthwiseConv2dNative") return decomposer.WithFusedOps("DepthwiseConv2dNative");
  if (op == "_FusedMatMul") return decomposer.WithFusedOps("MatMul");
  return op == "FusedPadConv2D" ? decomposer.PaddedConvolution() : decomposer.BatchNorm();
}

void DecomposeComposites(Flow& flow, Findings& findings) {
  for (int i = 0, count = static_cast<int>(flow.nodes.size()); i < count; ++i) {
    if (flow.nodes[i].is_broken || !IsComposite(flow.nodes[i].op_name)) continue;
    try {
      const Port result = AddPieces(flow, i);
      Rebuild(flow.nodes[i], "Identity", {result});
    } catch (const Error& error) {
      ReportBroken(flow.nodes[i], error.kind() == ErrorKind::kUnsupported ? "unsupported-op" : "bad-node", error,
                   findings);
    }
  }
}

}  // namespace tensorctl
