// A function's results wait for all its stateful nodes, even for those that only read. Left like that, a feed in the
// middle would spare nothing: the first layers would still ask for the model's input, and for their weights.
#include <algorithm>
#include <set>

#include "lib/analysis/flow_stages.h"

namespace tensorctl {
namespace {

bool WritesState(const FlowNode& node) {
  if (node.op != nullptr && node.op->has(kWritesState)) return true;
  return std::ranges::any_of(node.bodies,
                             [](const auto& body) { return std::ranges::any_of(body->nodes, WritesState); });
}

// By node, whether it is one of `pending` or can be reached from them.
std::vector<bool> Spread(std::vector<int> pending, const std::vector<std::vector<int>>& edges) {
  std::vector<bool> reached(edges.size());
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    if (!reached[node]) pending.insert(pending.end(), edges[node].begin(), edges[node].end());
    reached[node] = true;
  }
  return reached;
}

// By node, whether it is computed from a placeholder that has no feed.
std::vector<bool> LacksFeed(const Flow& flow) {
  std::vector<std::vector<int>> users(flow.nodes.size());
  std::vector<int> placeholders;
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    for (const Port port : flow.nodes[i].inputs) users[port.node].push_back(i);
    if (flow.nodes[i].Is(OpRole::kPlaceholder)) placeholders.push_back(i);
  }
  return Spread(std::move(placeholders), users);
}

std::vector<bool> StillNeeded(const Flow& flow) {
  std::vector<std::vector<int>> sources(flow.nodes.size());
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    sources[i] = flow.nodes[i].control_inputs;
    for (const Port port : flow.nodes[i].inputs) sources[i].push_back(port.node);
  }
  std::vector<int> roots = flow.targets;
  roots.insert(roots.end(), flow.inputs.begin(), flow.inputs.end());
  for (const Port port : flow.outputs) roots.push_back(port.node);
  return Spread(std::move(roots), sources);
}

void StopWaitingForUnusedReads(Flow& flow) {
  const std::vector<bool> is_needed = StillNeeded(flow);
  std::vector<bool> is_used(flow.nodes.size());
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    for (const Port port : flow.nodes[i].inputs) is_used[port.node] = is_used[port.node] || is_needed[i];
  }
  // Freezing leaves an Identity where a read was.
  const auto is_idle = [&](int index) {
    const FlowNode* node = &flow.nodes[index];
    for (size_t step = 0; step < flow.nodes.size() && node->Is(ops::kIdentity) && !node->inputs.empty(); ++step)
      node = &flow.nodes[node->inputs[0].node];
    const bool is_constant = node->Is(ops::kConst) && node != &flow.nodes[index];
    return !is_used[index] && (node->Is(OpRole::kRead) || is_constant);
  };
  for (FlowNode& node : flow.nodes) std::erase_if(node.control_inputs, is_idle);
}

void CollectNames(const FlowNode& node, std::set<std::string>& names) {
  names.insert(node.name);
  for (const auto& body : node.bodies) {
    for (const FlowNode& inner : body->nodes) CollectNames(inner, names);
  }
}

}  // namespace

void FeedInside(Flow& flow, const std::map<Port, int>& inputs, Findings& findings) {
  const auto redirect = [&](Port& port) {
    if (const auto input = inputs.find(port); input != inputs.end()) port = {input->second, 0};
  };
  std::ranges::for_each(flow.outputs, redirect);
  for (FlowNode& node : flow.nodes) {
    std::ranges::for_each(node.inputs, redirect);
    for (int& control : node.control_inputs) {
      const auto input = inputs.lower_bound({control, 0});
      if (input != inputs.end() && input->first.node == control && !WritesState(flow.nodes[control]))
        control = input->second;
    }
  }
  const std::vector<bool> lacks_feed = LacksFeed(flow);
  for (FlowNode& node : flow.nodes)
    std::erase_if(node.control_inputs, [&](int other) { return lacks_feed[other] && !WritesState(flow.nodes[other]); });
  StopWaitingForUnusedReads(flow);

  const std::vector<bool> is_needed = StillNeeded(flow);
  std::set<std::string> dropped;
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    if (is_needed[i]) continue;
    CollectNames(flow.nodes[i], dropped);
    flow.nodes[i] = MakeNode("", ops::kNoOp, {});
  }
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.code != "unknown-name" && dropped.contains(finding.node);
  });
}

}  // namespace tensorctl
