#include "lib/export/demand.h"

#include <algorithm>

namespace tensorctl::exporter {
namespace {

// The positions of the arguments that a body's result needs. Its own loops are taken to need all their inputs.
std::vector<int> ArgumentsBehind(const Flow& body, int result) {
  std::vector<bool> is_needed(body.nodes.size());
  const auto need = [&](Port port) { is_needed[port.node] = is_needed[port.node] || !body.info(port).value; };
  need(body.outputs[result]);
  for (int i = static_cast<int>(body.nodes.size()) - 1; i >= 0; --i) {
    if (!is_needed[i]) continue;
    std::ranges::for_each(body.nodes[i].inputs, need);
    // A Merge of constants depends on its predicate through these alone.
    if (body.nodes[i].Is(OpRole::kMerge)) std::fill_n(is_needed.begin(), i, true);
  }
  std::vector<int> positions;
  for (int k = 0; k < std::ssize(body.inputs); ++k) {
    if (is_needed[body.inputs[k]]) positions.push_back(k);
  }
  return positions;
}

Port PastIdentities(const Flow& flow, Port port) {
  while (IsIdentity(flow.nodes[port.node])) port = flow.nodes[port.node].inputs[0];
  return port;
}

}  // namespace

Branching::Branching(const Flow& flow) : flow_(flow), facts_(flow.nodes.size()), choices_(flow.nodes.size()) {
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const FlowNode& node = flow.nodes[i];
    for (const Port port : node.inputs) facts_[i].merge(FactsOf(port));
    if (!node.Is(OpRole::kMerge)) {
      for (const int control : node.control_inputs) facts_[i].insert(facts_[control].begin(), facts_[control].end());
      continue;
    }
    if (node.inputs.size() != 2) continue;
    const std::set<BranchFact> second = FactsOf(node.inputs[1]);
    for (const auto& [predicate, side] : FactsOf(node.inputs[0])) {
      if (choices_[i] || !second.contains({predicate, !side})) continue;
      choices_[i] = {predicate, side};
      facts_[i].erase({predicate, true});
      facts_[i].erase({predicate, false});
    }
  }
}

std::set<BranchFact> Branching::FactsOf(Port port) const {
  std::set<BranchFact> facts = facts_[port.node];
  const FlowNode& node = flow_.nodes[port.node];
  if (node.Is(OpRole::kSwitch)) facts.emplace(PastIdentities(flow_, node.inputs[1]), port.output == 1);
  return facts;
}

std::set<Port> DemandOf(const Flow& flow, const Branching& branching, std::span<const Port> roots,
                        FunctionRef<bool(Port)> is_given) {
  std::set<Port> demand;
  std::vector<Port> work(roots.begin(), roots.end());
  while (!work.empty()) {
    const Port port = work.back();
    work.pop_back();
    if (is_given(port) || flow.info(port).value || !demand.insert(port).second) continue;
    const FlowNode& node = flow.nodes[port.node];
    if (node.Is(OpRole::kLoop)) {
      work.push_back(node.inputs[port.output]);
      for (const int k : ArgumentsBehind(*node.bodies[0], 0)) work.push_back({port.node, k});
      for (const int k : ArgumentsBehind(*node.bodies[1], port.output)) work.push_back({port.node, k});
    } else if (node.Is(OpRole::kBranch)) {
      work.push_back(node.inputs[0]);
      for (const auto& body : node.bodies) {
        for (const int k : ArgumentsBehind(*body, port.output)) work.push_back(node.inputs[k + 1]);
      }
    } else if (node.Is(ops::kIdentityN, OpRole::kSwitch)) {
      work.push_back(node.inputs[node.Is(ops::kIdentityN) ? port.output : 0]);
    } else {
      work.insert(work.end(), node.inputs.begin(), node.inputs.end());
      if (const std::optional<BranchFact> choice = branching.ChoiceOf(port.node)) work.push_back(choice->first);
    }
  }
  return demand;
}

}  // namespace tensorctl::exporter
