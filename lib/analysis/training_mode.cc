#include "lib/analysis/training_mode.h"

namespace tensorctl {
namespace {

bool IsSoundOp(const FlowNode& node, OpHandle op) { return !node.is_broken && node.Is(op); }

// Goes by the nodes, since shapes may not have been propagated yet.
bool StartsWithOne(const Flow& flow, Port shape) {
  const FlowNode* node = &flow.nodes[shape.node];
  if (IsSoundOp(*node, ops::kPack)) node = &flow.nodes[node->inputs[0].node];
  if (!IsSoundOp(*node, ops::kConst)) return false;
  const Tensor& elements = node->attrs.ConstantValue("value").elements;
  return elements && kIndexTypes.contains(elements.dtype()) && elements.size() > 0 &&
         elements.Part(0, {}).Aligned().ToInt() == 1;
}

}  // namespace

bool NormalizesOverBatch(const Flow& flow, const FlowNode& node) {
  if (!IsSoundOp(node, ops::kFusedBatchNormV3) || !node.attrs.Bool("is_training")) return false;
  const FlowNode& source = flow.nodes[node.inputs[0].node];
  return node.attrs.String("data_format") != "NCHW" || !IsSoundOp(source, ops::kReshape) ||
         !StartsWithOne(flow, source.inputs[1]);
}

}  // namespace tensorctl
