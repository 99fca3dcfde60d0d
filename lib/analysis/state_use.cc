#include "lib/analysis/state_use.h"

#include <algorithm>

#include "lib/analysis/references.h"

namespace tensorctl {
namespace {

using Uses = std::map<std::string, StateUse>;
using States = std::vector<StateUse*>;  // Behind each of some tensors; null where there is none.

void Escape(std::span<StateUse* const> states) {
  for (StateUse* use : states) {
    if (use != nullptr) use->escapes = true;
  }
}

// Where two ways lead to one tensor, they must bring the same state.
void Join(States& states, const States& others) {
  states.resize(std::max(states.size(), others.size()));
  for (size_t i = 0; i < states.size(); ++i) {
    StateUse* other = i < others.size() ? others[i] : nullptr;
    if (states[i] != other) Escape(std::array{states[i], other});
  }
}

States Trace(const Flow& flow, std::span<StateUse* const> arguments, int owner, Uses& uses);

States TraceBodies(const FlowNode& node, const States& inputs, int writer, Uses& uses) {
  const std::span arguments = std::span(inputs).last(ArgumentsOf(node).size());
  States results = Trace(*node.bodies[0], arguments, writer, uses);
  if (node.Is(OpRole::kLoop)) results = inputs;
  for (const auto& body : std::span(node.bodies).subspan(1)) Join(results, Trace(*body, arguments, writer, uses));
  return results;
}

// A read that names another dtype has to meet the variable, which refuses it.
bool IsPlainRead(const FlowNode& node, const StateUse& use) {
  const auto* dtype = node.attrs.FindAs<DType>("dtype");
  return node.Is(OpRole::kRead) && (dtype == nullptr || WithoutRef(*dtype) == use.holder->attrs.Type("dtype"));
}

// Returns the state behind each of the node's outputs.
States TraceNode(const FlowNode& node, const States& inputs, int writer) {
  StateUse* const first = inputs[0];
  if (node.Is(ops::kIdentityN)) return inputs;
  if (node.Is(OpRole::kMerge)) {
    States merged = {first};
    for (StateUse* other : inputs) Join(merged, {other});
    return merged;
  }
  const bool writes = first != nullptr && node.op->has(kWritesState);
  if (writes) {
    if (first->writers.empty() || first->writers.back() != writer) first->writers.push_back(writer);
    if (node.Is(ops::kAssign) && !node.attrs.Bool("validate_shape")) first->changes_shape = true;
  }
  const bool forwards = node.op->has(kView) || node.Is(OpRole::kSwitch) || MakesReference(*node.op);
  const bool may_keep = !forwards && std::ranges::any_of(node.outputs, [](const TensorInfo& info) {
    return kHandles.contains(info.dtype);
  });
  for (StateUse* use : inputs) {
    if (use == nullptr) continue;
    const bool is_understood =
        use == first && (writes || node.Is(OpRole::kSwitch) || IsIdentity(node) || IsPlainRead(node, *use));
    if (may_keep || (IsVariable(*use->holder) && !is_understood)) use->escapes = true;
  }
  return States(forwards ? node.outputs.size() : 0, first);
}

// `owner` is the top-level node whose body this is, or -1. Returns the state behind each output.
States Trace(const Flow& flow, std::span<StateUse* const> arguments, int owner, Uses& uses) {
  std::vector<States> behind(flow.nodes.size());
  const auto states_at = [&](std::span<const Port> ports) {
    States states(ports.size());
    for (size_t k = 0; k < ports.size(); ++k) {
      if (ports[k].output < std::ssize(behind[ports[k].node])) states[k] = behind[ports[k].node][ports[k].output];
    }
    return states;
  };
  for (size_t i = 0; i < arguments.size(); ++i) behind[flow.inputs[i]] = {arguments[i]};
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const FlowNode& node = flow.nodes[i];
    const States inputs = states_at(node.inputs);
    const int writer = owner >= 0 ? owner : i;
    if (node.is_broken) {
      Escape(inputs);
    } else if (node.op->holds_state()) {
      StateUse& use = uses[ResourceName(node)];
      if (use.holder == nullptr) use.holder = &node;
      behind[i] = {&use};
    } else if (!node.bodies.empty()) {
      behind[i] = TraceBodies(node, inputs, writer, uses);
    } else if (std::ranges::count(inputs, nullptr) < std::ssize(inputs)) {
      behind[i] = TraceNode(node, inputs, writer);
    }
  }
  return states_at(flow.outputs);
}

}  // namespace

Uses FindStateUses(const Flow& flow) {
  Uses uses;
  Trace(flow, {}, -1, uses);
  return uses;
}

}  // namespace tensorctl
