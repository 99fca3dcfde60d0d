#include "lib/analysis/state_use.h"

#include <algorithm>

#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

using Uses = std::map<std::string, StateUse>;

bool HandsOnFirstInput(const FlowNode& node) {
  const std::vector<ArgSpec>& outputs = SignatureOf(*node.op).outputs;
  return node.op->has(kView) || node.Is("Switch") || (!outputs.empty() && outputs[0].is_ref);
}

// `owner` is the top-level node whose body this is, or -1. Returns the state behind each output.
std::vector<StateUse*> Trace(const Flow& flow, std::span<StateUse* const> arguments, int owner, Uses& uses) {
  std::map<Port, StateUse*> origins;
  const auto origin = [&](Port port) {
    const auto found = origins.find(port);
    return found != origins.end() ? found->second : nullptr;
  };
  const auto escape = [](StateUse* use) {
    if (use != nullptr) use->escapes = true;
  };
  for (size_t i = 0; i < arguments.size(); ++i) origins[{flow.inputs[i], 0}] = arguments[i];
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const FlowNode& node = flow.nodes[i];
    if (node.is_broken) continue;
    const int writer = owner >= 0 ? owner : i;
    if (node.op->holds_state()) {
      StateUse& use = uses[ResourceName(node)];
      if (use.holder == nullptr) use.holder = &node;
      origins[{i, 0}] = &use;
    }
    std::vector<StateUse*> inputs(node.inputs.size());
    std::ranges::transform(node.inputs, inputs.begin(), origin);
    if (node.bodies.empty() && std::ranges::count(inputs, nullptr) == std::ssize(inputs)) continue;
    if (node.op->has(kWritesState) && inputs[0] != nullptr) {
      if (inputs[0]->writers.empty() || inputs[0]->writers.back() != writer) inputs[0]->writers.push_back(writer);
      if (node.Is("Assign") && !node.attrs.Bool("validate_shape")) inputs[0]->changes_shape = true;
    }
    if (node.op_name.ends_with("While")) {
      Trace(*node.bodies[0], inputs, writer, uses);
      const std::vector<StateUse*> results = Trace(*node.bodies[1], inputs, writer, uses);
      for (int k = 0; k < std::ssize(inputs) && k < std::ssize(results); ++k) {
        origins[{i, k}] = inputs[k];
        if (results[k] != inputs[k]) std::ranges::for_each(std::array{inputs[k], results[k]}, escape);
      }
    } else if (!node.bodies.empty()) {
      for (const auto& body : node.bodies)
        std::ranges::for_each(Trace(*body, std::span(inputs).subspan(1), writer, uses), escape);
    } else if (node.Is("IdentityN")) {
      for (int k = 0; k < std::ssize(inputs); ++k) origins[{i, k}] = inputs[k];
    } else if (HandsOnFirstInput(node)) {
      for (int k = 0; k < std::ssize(node.outputs); ++k) origins[{i, k}] = inputs[0];
    } else if (std::ranges::any_of(node.outputs,
                                   [](const TensorInfo& info) { return kHandles.contains(info.dtype); })) {
      std::ranges::for_each(inputs, escape);
    }
  }
  std::vector<StateUse*> results(flow.outputs.size());
  std::ranges::transform(flow.outputs, results.begin(), origin);
  return results;
}

}  // namespace

bool IsVariable(const FlowNode& holder) { return holder.op_name.starts_with("Var"); }

Uses FindStateUses(const Flow& flow) {
  Uses uses;
  Trace(flow, {}, -1, uses);
  return uses;
}

}  // namespace tensorctl
