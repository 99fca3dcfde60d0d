// Spells out the ops of lib/ops/fused/composites.cc, so that each piece has one implementation and the
// fusion passes see them all.
#include <algorithm>

#include "lib/analysis/flow_stages.h"

namespace tensorctl {
namespace {

// Builds the nodes that take one node's place. They wait for what it waited for.
class Speller {
 public:
  Speller(Flow& flow, int index) : flow_(flow), source_(flow.nodes[index]) {}

  Port Spell() {
    if (source_.Is("_FusedConv2D")) return WithFusedOps("Conv2D");
    if (source_.Is("FusedDepthwiseConv2dNative")) return WithFusedOps("DepthwiseConv2dNative");
    if (source_.Is("_FusedMatMul")) return WithFusedOps("MatMul");
    const std::vector<Port>& in = source_.inputs;
    if (source_.Is("FusedPadConv2D"))
      return Add("Conv2D", {Add("MirrorPad", {in[0], in[1]}, source_.attrs), in[2]}, source_.attrs);
    const Port epsilon = Scalar(source_.attrs.Float("variance_epsilon"));
    Port factor = Add("Rsqrt", {Add("AddV2", {in[2], epsilon})});
    if (source_.attrs.Bool("scale_after_normalization")) factor = Add("Mul", {factor, in[4]});
    return Add("AddV2", {Add("Mul", {Add("Sub", {in[0], in[1]}), factor}), in[3]});
  }

 private:
  Port Add(std::string_view op, std::vector<Port> inputs, AttrMap attrs = {}) {
    FlowNode node = MakeNode(source_.name, op, std::move(inputs), std::move(attrs));
    node.control_inputs = source_.control_inputs;
    node.line = source_.line;
    return flow_.Add(std::move(node));
  }

  Port Scalar(float value) {
    const auto* dtype = source_.attrs.FindAs<DType>("T");
    return Add("Cast", {flow_.Add(MakeConstant(source_.name, Tensor::Scalar(value)))},
               {{"DstT", dtype != nullptr ? *dtype : DType::kFloat32}});
  }

  Port NextArgument() {
    Require(next_argument_ < source_.inputs.size(), "its fused_ops need more arguments than it has");
    return source_.inputs[next_argument_++];
  }

  Port WithFusedOps(std::string_view first) {
    constexpr std::string_view kUnary[] = {"Relu", "Relu6", "Elu", "Tanh", "Sigmoid"};
    Port value = Add(first, {source_.inputs[0], source_.inputs[1]}, source_.attrs);
    for (const std::string& op : source_.attrs.Strings("fused_ops")) {
      if (op == "BiasAdd") {
        value = Add(op, {value, NextArgument()}, source_.attrs);
      } else if (op == "Add" || op == "AddV2" || op == "Prelu") {
        value = Add(op, {value, NextArgument()});
      } else if (op == "FusedBatchNorm") {
        AttrMap attrs = source_.attrs;
        attrs.Set("is_training", false);
        value = Add("FusedBatchNormV3", {value, NextArgument(), NextArgument(), NextArgument(), NextArgument()},
                    std::move(attrs));
      } else if (op == "LeakyRelu") {
        value = Add(op, {value}, {{"alpha", source_.attrs.Float("leakyrelu_alpha")}});
      } else if (std::ranges::count(kUnary, op) > 0) {
        value = Add(op, {value});
      } else if (op != "NoOp") {  // TensorFlow.js writes that where there is no bias.
        FailUnsupported("the fused op {} is not supported", op);
      }
    }
    return value;
  }

  Flow& flow_;
  const FlowNode source_;
  size_t next_argument_ = 2;
};

}  // namespace

void SpellOutComposites(Flow& flow, Findings& findings) {
  constexpr std::string_view kComposites[] = {"_FusedConv2D", "FusedDepthwiseConv2dNative", "_FusedMatMul",
                                              "FusedPadConv2D", "BatchNormWithGlobalNormalization"};
  for (int i = 0, count = static_cast<int>(flow.nodes.size()); i < count; ++i) {
    if (flow.nodes[i].is_broken || std::ranges::count(kComposites, flow.nodes[i].op_name) == 0) continue;
    try {
      const Port result = Speller(flow, i).Spell();
      Rebuild(flow.nodes[i], "Identity", {result});
    } catch (const Error& error) {
      ReportBroken(flow.nodes[i], error.kind() == ErrorKind::kUnsupported ? "unsupported-op" : "bad-node", error,
                   findings);
    }
  }
}

}  // namespace tensorctl
