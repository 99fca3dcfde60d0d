#include "lib/analysis/parameters.h"

#include <algorithm>

namespace tensorctl {

namespace {

// By node, whether it holds scales or zero points.
std::vector<bool> QuantizationConstants(const Flow& flow) {
  std::vector<bool> holds(flow.nodes.size());
  for (const FlowNode& node : flow.nodes) {
    if (!node.Is(ops::kUniformQuantize, ops::kUniformDequantize)) continue;
    for (size_t i = 1; i < node.inputs.size(); ++i) holds[node.inputs[i].node] = true;
  }
  return holds;
}

int64_t ParametersOf(const Flow& flow, const FlowNode& node) {
  int64_t count = 0;
  for (const auto& body : node.bodies) {
    for (const int64_t inner : ParametersByNode(*body)) count += inner;
  }
  if (node.is_broken || node.outputs.empty()) return count;
  if (node.Is(OpRole::kVariable)) return std::max<int64_t>(node.attrs.ShapeValue("shape").size(), 0);
  // A quantized bias is told from indices by the cast that follows it.
  if (node.Is(ops::kBitcast) && node.outputs[0].dtype == DType::kQInt32 &&
      flow.nodes[node.inputs[0].node].Is(ops::kConst))
    return std::max<int64_t>(node.outputs[0].shape.size(), 0);
  if (!node.Is(ops::kConst) || (kIndexTypes | kStrings | kBools).contains(node.outputs[0].dtype)) return count;
  const Shape& shape = node.attrs.ConstantValue("value").shape;
  return shape.rank() > 0 ? std::max<int64_t>(shape.size(), 0) : 0;
}

}  // namespace

std::vector<int64_t> ParametersByNode(const Flow& flow) {
  const std::vector<bool> is_quantization = QuantizationConstants(flow);
  std::vector<int64_t> parameters(flow.nodes.size());
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    if (!is_quantization[i]) parameters[i] = ParametersOf(flow, flow.nodes[i]);
  }
  return parameters;
}

std::vector<bool> DependsOnInputs(const Flow& flow) {
  std::vector<bool> depends(flow.nodes.size());
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const FlowNode& node = flow.nodes[i];
    depends[i] = node.Is(ops::kInput, OpRole::kPlaceholder, ops::kPlaceholderWithDefault) ||
                 std::ranges::any_of(node.inputs, [&](Port port) -> bool { return depends[port.node]; });
  }
  return depends;
}

std::vector<int64_t> ParametersByUser(const Flow& flow, const std::vector<bool>& users) {
  std::vector<int64_t> parameters(flow.nodes.size());
  const std::vector<int64_t> own = ParametersByNode(flow);
  std::vector<bool> is_counted = users;
  for (int user = 0; user < std::ssize(flow.nodes); ++user) {
    if (!users[user]) continue;
    for (std::vector<int> pending = {user}; !pending.empty();) {
      const int index = pending.back();
      pending.pop_back();
      parameters[user] += own[index];
      for (const Port port : flow.nodes[index].inputs) {
        if (!is_counted[port.node]) pending.push_back(port.node);
        is_counted[port.node] = true;
      }
    }
  }
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    if (!is_counted[i]) parameters[i] = own[i];
  }
  return parameters;
}

}  // namespace tensorctl
