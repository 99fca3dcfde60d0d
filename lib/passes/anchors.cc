#include "lib/passes/anchors.h"

#include <algorithm>

#include "lib/analysis/propagate.h"

namespace tensorctl {

bool IsPassingAssertion(const Flow& flow, const FlowNode& node) {
  if (node.is_broken || !node.Is(ops::kAssert)) return false;
  const Tensor& condition = flow.info(node.inputs[0]).value;
  return condition && condition.size() == 1 && condition.scalar<bool>();
}

Anchors::Anchors(const Flow& flow)
    : anchors_(flow.nodes.size()), before_(flow.nodes.size()), is_replaceable_(flow.nodes.size()) {
  constexpr size_t kMostAnchors = 4;  // A node with more is an anchor itself, which keeps this linear.
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const FlowNode& node = flow.nodes[i];
    const auto is_switch = [&](Port port) { return flow.nodes[port.node].Is(OpRole::kSwitch); };
    is_replaceable_[i] = !node.is_dead && !node.Is(OpRole::kSwitch, OpRole::kMerge) &&
                         std::ranges::none_of(node.inputs, is_switch) &&
                         (IsPure(flow, node) || IsPassingAssertion(flow, node));
    std::vector<int>& before = before_[i];
    const auto add = [&](int other) { before.insert(before.end(), anchors_[other].begin(), anchors_[other].end()); };
    for (Port port : node.inputs) add(port.node);
    std::ranges::for_each(node.control_inputs, add);
    std::ranges::sort(before);
    before.erase(std::unique(before.begin(), before.end()), before.end());
    anchors_[i] = is_replaceable_[i] && before.size() <= kMostAnchors ? before : std::vector{i};
  }
}

}  // namespace tensorctl
