#include "lib/inspect/costs.h"

#include <algorithm>
#include <unordered_map>

#include "lib/analysis/layers.h"
#include "lib/analysis/parameters.h"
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

class FlopCounter {
 public:
  explicit FlopCounter(const Environment& environment) : environment_(environment) {}

  Cost Count(const Flow& flow, const FlowNode& node) {
    if (node.is_dead || !HasMatMuls(node)) return {};
    if (node.is_broken) return kNotKnown;
    if (node.Is(OpRole::kLoop)) return CountLoop(flow, node);
    if (!node.bodies.empty()) {
      const std::optional<int> taken = node.Is(OpRole::kBranch) ? TakenBranch(flow, node) : std::nullopt;
      return taken ? CountAll(PropagatedBody(flow, node, *taken, environment_)) : kNotKnown;
    }
    NodeState state = StateOf(flow, node, environment_);
    const auto is_known = [](const TensorInfo& info) { return info.shape.is_known(); };
    if (!std::ranges::all_of(state.inputs, is_known) || !std::ranges::all_of(state.outputs, is_known)) return kNotKnown;
    try {
      return {.flops = CountFlops(state)};
    } catch (const ValueNotKnownYet&) {
      return kNotKnown;
    }
  }

 private:
  static constexpr Cost kNotKnown{.lacks_flops = true};

  Cost CountAll(const Flow& flow) {
    Cost cost;
    for (const FlowNode& node : flow.nodes) cost += Count(flow, node);
    return cost;
  }

  // Takes the loop's steps on shapes and counters alone, for as long as those decide its condition.
  Cost CountLoop(const Flow& flow, const FlowNode& loop) {
    std::vector<TensorInfo> values;
    values.reserve(loop.inputs.size());
    for (const Port port : loop.inputs) values.push_back(flow.info(port));
    Cost cost;
    while (nodes_left_ > 0) {
      const Flow test = Propagated(*loop.bodies[0], values);
      const Tensor& goes_on = test.info(test.outputs[0]).value;
      if (!goes_on || goes_on.dtype() != DType::kBool || goes_on.size() != 1) break;
      if (!goes_on.data<bool>()[0]) return cost;
      const Flow step = Propagated(*loop.bodies[1], values);
      cost += CountAll(step);
      for (size_t i = 0; i < values.size(); ++i) values[i] = step.info(step.outputs[i]);
    }
    return cost += kNotKnown;
  }

  Flow Propagated(Flow body, std::span<const TensorInfo> arguments) {
    nodes_left_ -= std::ssize(body.nodes);
    Findings reported_already;
    PropagateShapes(body, arguments, environment_, reported_already);
    return body;
  }

  const Environment& environment_;
  int64_t nodes_left_ = 200'000;  // To infer in all loops together, which takes about half a second.
};

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  nodes += other.nodes;
  parameters += other.parameters;
  flops += other.flops;
  lacks_flops = lacks_flops || other.lacks_flops;
  return *this;
}

std::vector<Cost> CostsByNode(const Examination& examination) {
  const Environment environment;
  const Flow flow = WithBatchOfOne(examination, environment);
  FlopCounter counter(environment);
  std::vector<Cost> costs;
  costs.reserve(flow.nodes.size());
  const std::vector<int64_t> parameters = ParametersByNode(flow);
  for (size_t i = 0; i < flow.nodes.size(); ++i)
    costs.push_back(counter.Count(flow, flow.nodes[i]) += {.nodes = 1, .parameters = parameters[i]});
  return costs;
}

std::string_view LeadingScopes(std::string_view name, int depth) {
  size_t end = 0;
  for (int i = 0; i < depth && end != std::string_view::npos; ++i) end = name.find('/', end + 1);
  return name.substr(0, end);
}

std::vector<ScopeCost> CostsByScope(const Flow& flow, std::span<const Cost> costs, int depth) {
  const std::vector<int64_t> applied = ParametersByUser(flow, DependsOnInputs(flow));
  std::vector<ScopeCost> scopes(1);
  std::vector<std::vector<size_t>> children(1);
  std::unordered_map<std::string_view, size_t> by_name;
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const FlowNode& node = flow.nodes[i];
    Cost cost = costs[i];
    scopes[0].cost += cost;
    if (node.origin.call) cost.parameters = applied[i];
    size_t parent = 0;
    for (int level = 1, calls = 0; level - calls <= depth && scopes[parent].scope != node.name; ++level) {
      const auto [entry, is_new] = by_name.emplace(LeadingScopes(node.name, level), scopes.size());
      if (is_new) {
        children[parent].push_back(scopes.size());
        children.emplace_back();
        scopes.push_back({std::string(entry->first), level});
      }
      parent = entry->second;
      scopes[parent].cost += cost;
      if (IsCallScope(entry->first.substr(entry->first.rfind('/') + 1))) ++calls;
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
