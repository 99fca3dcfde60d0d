#include "lib/analysis/training_mode.h"

#include <algorithm>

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

// Keras 3 has no fused op: it subtracts Mean(x, axes) from x, with axis 0 among them, and updates its moving averages.
// Without such an update it may be one image's own moments.
bool TakesMomentsOfBatch(const Flow& flow, const FlowNode& node) {
  const FlowNode* mean = &flow.nodes[node.inputs[1].node];
  if (!mean->is_broken && IsIdentity(*mean)) mean = &flow.nodes[mean->inputs[0].node];
  if (!IsSoundOp(*mean, ops::kMean) || mean->inputs[0] != node.inputs[0]) return false;
  const FlowNode& axes = flow.nodes[mean->inputs[1].node];
  if (!IsSoundOp(axes, ops::kConst)) return false;
  const Constant& value = axes.attrs.ConstantValue("value");
  if (!value.elements || !kIndexTypes.contains(value.dtype) || value.shape.size() == 0) return false;
  const bool has_batch = value.elements.size() == 0 || value.elements.Part(0, {}).Aligned().ToInt() == 0;
  return has_batch && std::ranges::any_of(flow.nodes, [](const FlowNode& other) {
           return !other.is_broken && other.op->has(kWritesState);
         });
}

}  // namespace

bool NormalizesOverBatch(const Flow& flow, const FlowNode& node) {
  if (IsSoundOp(node, ops::kSquaredDifference) || IsSoundOp(node, ops::kSub)) return TakesMomentsOfBatch(flow, node);
  if (!IsSoundOp(node, ops::kFusedBatchNormV3) || !node.attrs.Bool("is_training")) return false;
  const FlowNode& source = flow.nodes[node.inputs[0].node];
  return node.attrs.String("data_format") != "NCHW" || !IsSoundOp(source, ops::kReshape) ||
         !StartsWithOne(flow, source.inputs[1]);
}

}  // namespace tensorctl
