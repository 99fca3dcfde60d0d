#include "lib/inspect/costs.h"

#include <algorithm>
#include <unordered_map>

#include "lib/analysis/propagate.h"
#include "lib/ops/core/evaluate.h"

namespace tensorctl {
namespace {

Flow WithBatchOfOne(const Examination& examination, const Environment& environment) {
  std::vector<TensorInfo> inputs;
  for (const ExaminedTensor& input : examination.inputs) {
    Shape& shape = inputs.emplace_back(input.info).shape;
    if (shape.rank() > 0 && shape[0] == kUnknownDim) shape.Set(0, 1);
  }
  Flow flow = examination.flow;
  Findings reported_already;
  PropagateShapes(flow, inputs, environment, reported_already);
  return flow;
}

bool HasMatMuls(const FlowNode& node) {
  if (node.op != nullptr && node.op->flops != nullptr) return true;
  return std::ranges::any_of(node.bodies,
                             [](const auto& body) { return std::ranges::any_of(body->nodes, HasMatMuls); });
}

Cost CostOf(const Flow& flow, const FlowNode& node, const Environment& environment) {
  Cost cost{.nodes = 1, .parameters = ParametersOf(node)};
  if (node.is_dead || !HasMatMuls(node)) return cost;
  NodeState state = StateOf(flow, node, environment);
  const auto is_known = [](const TensorInfo& info) { return info.shape.is_known(); };
  // How often a loop or a branch runs is not known.
  cost.lacks_flops = node.is_broken || !node.bodies.empty() || !std::ranges::all_of(state.inputs, is_known) ||
                     !std::ranges::all_of(state.outputs, is_known);
  try {
    if (!cost.lacks_flops) cost.flops = CountFlops(state);
  } catch (const ValueNotKnownYet&) {
    cost.lacks_flops = true;
  }
  return cost;
}

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  nodes += other.nodes;
  parameters += other.parameters;
  flops += other.flops;
  lacks_flops = lacks_flops || other.lacks_flops;
  return *this;
}

int64_t ParametersOf(const FlowNode& node) {
  int64_t count = 0;
  for (const auto& body : node.bodies) {
    for (const FlowNode& inner : body->nodes) count += ParametersOf(inner);
  }
  if (node.is_broken || node.outputs.empty()) return count;
  if (node.Is(OpRole::kVariable)) return std::max<int64_t>(node.attrs.ShapeValue("shape").size(), 0);
  const TensorInfo& output = node.outputs[0];
  const bool is_weight =
      node.Is(ops::kConst) && !(kIndexTypes | kStrings | kBools).contains(output.dtype) && output.shape.rank() > 0;
  return is_weight ? output.shape.size() : count;
}

std::string_view LeadingScopes(std::string_view name, int depth) {
  size_t end = 0;
  for (int i = 0; i < depth && end != std::string_view::npos; ++i) end = name.find('/', end + 1);
  return name.substr(0, end);
}

std::vector<ScopeCost> CostsByScope(const Examination& examination, int depth) {
  const Environment environment;
  const Flow flow = WithBatchOfOne(examination, environment);
  std::vector<ScopeCost> scopes(1);
  std::vector<std::vector<size_t>> children(1);
  std::unordered_map<std::string_view, size_t> by_name;
  for (const FlowNode& node : flow.nodes) {
    const Cost cost = CostOf(flow, node, environment);
    scopes[0].cost += cost;
    size_t parent = 0;
    for (int level = 1; level <= depth && scopes[parent].scope != node.name; ++level) {
      const auto [entry, is_new] = by_name.emplace(LeadingScopes(node.name, level), scopes.size());
      if (is_new) {
        children[parent].push_back(scopes.size());
        children.emplace_back();
        scopes.push_back({std::string(entry->first), level});
      }
      parent = entry->second;
      scopes[parent].cost += cost;
    }
  }
  std::vector<ScopeCost> ordered;
  for (std::vector<size_t> pending{0}; !pending.empty();) {
    const size_t next = pending.back();
    pending.pop_back();
    ordered.push_back(std::move(scopes[next]));
    pending.insert(pending.end(), children[next].rbegin(), children[next].rend());
  }
  return ordered;
}

std::string CountText(double count) {
  if (count < 1000) return fmt::format("{:.0f}", count);
  std::string_view units = "kMGTPE";
  for (count /= 1000; count >= 999.95 && units.size() > 1; count /= 1000) units.remove_prefix(1);
  return fmt::format("{:.1f} {}", count, units[0]);
}

}  // namespace tensorctl
