#include <algorithm>

#include "lib/passes/editor.h"
#include "lib/passes/fusions.h"

namespace tensorctl {
namespace {

bool IsChannelsLast(const FlowNode& node) { return node.attrs.String("data_format") == "NHWC"; }

bool IsUnpaddedConv(const FlowNode& node) {
  return IsSound(node) && (node.Is("Conv2D") || node.Is("DepthwiseConv2dNative")) && IsChannelsLast(node) &&
         node.attrs.String("padding") == "VALID";
}

std::optional<std::vector<int64_t>> ConstantInts(const Flow& flow, Port port) {
  const Tensor* value = ConstantAt(flow, port);
  return value != nullptr && flow.nodes[port.node].control_inputs.empty() ? std::optional(value->ToInts())
                                                                          : std::nullopt;
}

void SetPadding(FlowNode& node, const std::vector<int64_t>& pads) {
  node.attrs.Set("padding", std::string("EXPLICIT"));
  node.attrs.Set("explicit_paddings", Attr::ListOf(pads));
}

// A maximum ignores its padding. That is the same as zeros if no value is negative, and no window holds only padding.
bool IgnoresZeros(const Flow& flow, const FlowNode& pool, Port source, const std::vector<int64_t>& pads) {
  if (!IsSound(pool) || !pool.Is("MaxPool") || !IsChannelsLast(pool) || pool.attrs.String("padding") != "VALID")
    return false;
  const std::optional<FloatFunction> function = FunctionOf(flow.nodes[source.node]);
  const std::vector<int64_t> sizes = pool.attrs.Ints("ksize");
  return (function == FloatFunction::kRelu || function == FloatFunction::kRelu6) &&
         std::max(pads[2], pads[3]) < sizes[1] && std::max(pads[4], pads[5]) < sizes[2];
}

void AbsorbPad(Flow& flow, FlowNode& node) {
  const FlowNode& pad = flow.nodes[node.inputs[0].node];
  if (!IsSound(pad) || !pad.Is("Pad") || flow.info(pad.inputs[0]).shape.size() <= 0) return;
  const std::optional<std::vector<int64_t>> pads = ConstantInts(flow, pad.inputs[1]);
  if (!pads || pads->size() != 8 || (*pads)[0] + (*pads)[1] + (*pads)[6] + (*pads)[7] != 0) return;
  if (!IsUnpaddedConv(node) && !IgnoresZeros(flow, node, pad.inputs[0], *pads)) return;
  SetPadding(node, *pads);
  InheritControlInputs(node, pad);
  node.inputs[0] = pad.inputs[0];
}

// SpaceToBatchND, a convolution and BatchToSpaceND, as TensorFlow's Python spells a dilated convolution.
void AbsorbBlocks(Flow& flow, const Readers& readers, FlowNode& last) {
  const FlowNode& conv = flow.nodes[last.inputs[0].node];
  const std::vector<int64_t> ones(4, 1);
  if (!IsUnpaddedConv(conv) || readers.of(last.inputs[0].node).size() != 1 || conv.attrs.Ints("strides") != ones ||
      conv.attrs.Ints("dilations") != ones)
    return;
  const FlowNode& first = flow.nodes[conv.inputs[0].node];
  if (!IsSound(first) || !first.Is("SpaceToBatchND") || last.outputs[0].shape.size() <= 0) return;
  const auto block = ConstantInts(flow, first.inputs[1]);
  const auto pads = ConstantInts(flow, first.inputs[2]);
  const auto crops = ConstantInts(flow, last.inputs[2]);
  if (!block || !pads || !crops || block->size() != 2 || block != ConstantInts(flow, last.inputs[1])) return;
  std::vector<int64_t> net(8);
  for (int i = 0; i < 4; ++i) net[2 + i] = (*pads)[i] - (*crops)[i];
  if (std::ranges::min(net) < 0) return;
  InheritControlInputs(last, conv);
  InheritControlInputs(last, first);
  Rebuild(last, conv.op_name, {first.inputs[0], conv.inputs[1]}, conv.attrs);
  last.attrs.Set("dilations", Attr::ListOf(std::vector<int64_t>{1, (*block)[0], (*block)[1], 1}));
  SetPadding(last, net);
}

}  // namespace

void AbsorbIntoWindows(Flow& flow) {
  const Readers readers(flow);
  for (FlowNode& node : flow.nodes) {
    if (!IsSound(node) || node.inputs.empty()) continue;
    if (node.Is("BatchToSpaceND")) {
      AbsorbBlocks(flow, readers, node);
    } else {
      AbsorbPad(flow, node);
    }
  }
}

}  // namespace tensorctl
