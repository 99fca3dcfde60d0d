#include "lib/analysis/parameters.h"

#include <algorithm>

namespace tensorctl {

int64_t ParametersOf(const FlowNode& node) {
  int64_t count = 0;
  for (const auto& body : node.bodies) {
    for (const FlowNode& inner : body->nodes) count += ParametersOf(inner);
  }
  if (node.is_broken || node.outputs.empty()) return count;
  if (node.Is(OpRole::kVariable)) return std::max<int64_t>(node.attrs.ShapeValue("shape").size(), 0);
  if (!node.Is(ops::kConst) || (kIndexTypes | kStrings | kBools).contains(node.outputs[0].dtype)) return count;
  const Shape& shape = node.attrs.ConstantValue("value").shape;
  return shape.rank() > 0 ? std::max<int64_t>(shape.size(), 0) : 0;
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
  std::vector<bool> is_counted = users;
  for (int user = 0; user < std::ssize(flow.nodes); ++user) {
    if (!users[user]) continue;
    for (std::vector<int> pending = {user}; !pending.empty();) {
      const FlowNode& node = flow.nodes[pending.back()];
      pending.pop_back();
      parameters[user] += ParametersOf(node);
      // Scales and zero points are no parameters, but a quantized bias is one.
      const bool has_scales = node.Is(ops::kUniformQuantize, ops::kUniformDequantize);
      if (!node.is_broken && node.Is(ops::kBitcast) && node.outputs[0].dtype == DType::kQInt32 &&
          flow.nodes[node.inputs[0].node].Is(ops::kConst))
        parameters[user] += std::max<int64_t>(node.outputs[0].shape.size(), 0);
      for (const Port port : node.inputs) {
        if (!is_counted[port.node] && (!has_scales || port == node.inputs[0])) pending.push_back(port.node);
        is_counted[port.node] = true;
      }
    }
  }
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    if (!is_counted[i]) parameters[i] = ParametersOf(flow.nodes[i]);
  }
  return parameters;
}

}  // namespace tensorctl
