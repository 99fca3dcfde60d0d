#include "lib/runtime/half_tensors.h"

#include <algorithm>

#include "lib/gpu/gpu_kernel.h"
#include "lib/ops/handles.h"

namespace tensorctl {

std::set<Port> FindHalfTensors(const Flow& flow, const std::vector<bool>& may_go) {
  constexpr size_t kAttentionMatrices = 3;  // Its masks and scales follow them.
  const int count = static_cast<int>(flow.nodes.size());
  const auto role = [&](int node) { return may_go[node] ? GpuRoleOf(*flow.nodes[node].op) : GpuRole::kArithmetic; };
  const auto floats = [&](std::vector<Port> ports) {
    std::erase_if(ports, [&](Port port) { return flow.info(port).dtype != DType::kFloat32; });
    return ports;
  };
  const auto results = [&](int node) {
    std::vector<Port> ports(flow.nodes[node].outputs.size());
    for (int k = 0; k < std::ssize(ports); ++k) ports[k] = {node, k};
    return floats(std::move(ports));
  };
  std::set<Port> halves;
  const auto are_halves = [&](const std::vector<Port>& ports) {
    return !ports.empty() && std::ranges::all_of(ports, [&](Port port) { return halves.contains(port); });
  };

  // Backwards: a tensor that is only ever copied into halves may as well be one.
  std::set<Port> copied;
  std::set<Port> used_otherwise(flow.outputs.begin(), flow.outputs.end());
  for (int i = count - 1; i >= 0; --i) {
    for (const Port port : results(i)) {
      if (role(i) == GpuRole::kProduct || (copied.contains(port) && !used_otherwise.contains(port)))
        halves.insert(port);
    }
    const std::vector<Port> inputs = floats(flow.nodes[i].inputs);
    const bool copies_to_halves = role(i) == GpuRole::kMove && are_halves(results(i));
    for (size_t k = 0; k < inputs.size(); ++k) {
      const bool is_operand =
          role(i) == GpuRole::kProduct && (k < kAttentionMatrices || !flow.nodes[i].Is(ops::kAttention));
      (is_operand ? halves : copies_to_halves ? copied : used_otherwise).insert(inputs[k]);
    }
  }
  // Forwards: a copy of halves loses nothing as one.
  for (int i = 0; i < count; ++i) {
    if (role(i) != GpuRole::kMove || !are_halves(floats(flow.nodes[i].inputs))) continue;
    for (const Port port : results(i)) halves.insert(port);
  }
  return halves;
}

}  // namespace tensorctl
