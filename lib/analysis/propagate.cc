#include "lib/analysis/propagate.h"

#include <algorithm>

#include "lib/ops/core/evaluate.h"

namespace tensorctl {
namespace {

bool HasKnownResults(const NodeState& state) {
  return std::ranges::all_of(state.outputs, [](const TensorInfo& info) { return !!info.value; });
}

void FoldIfAllowed(NodeState& state, FoldingBudget& budget) {
  if (HasKnownResults(state) || state.inputs.empty() || state.node->op->has(kLeftUnfolded) || IsStateful(state) ||
      !budget.Allows(state))
    return;
  std::vector<Tensor> inputs;
  for (TensorInfo& input : state.inputs) {
    if (!state.node->op->has(kReadsUnaligned)) input.value = input.value.Aligned();
    inputs.push_back(input.value);
  }
  const std::vector<Tensor> results = RunKernel(PrepareKernel(state), std::move(inputs), state.outputs, nullptr);
  if (!budget.Spend(results)) return;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i]) state.outputs[i] = TensorInfo::OfValue(results[i]);
  }
}

bool HasUnknownDType(const NodeState& state) {
  const auto unknown = [](const TensorInfo& info) { return info.dtype == DType::kUnknown; };
  return std::ranges::any_of(state.inputs, unknown) || std::ranges::any_of(state.outputs, unknown);
}

bool IsDead(const Flow& flow, const FlowNode& node) {
  const auto dead = [&](Port port) { return IsDead(flow, port); };
  if (node.Is(OpRole::kMerge)) return std::ranges::all_of(node.inputs, dead);
  if (node.Is(ops::kControlTrigger)) return false;
  return std::ranges::any_of(node.inputs, dead) ||
         std::ranges::any_of(node.control_inputs, [&](int control) { return flow.nodes[control].is_dead; });
}

void InferNode(Flow& flow, FlowNode& node, const Environment& environment, Findings& findings, FoldingBudget& budget) {
  NodeState state = StateOf(flow, node, environment);
  if (HasUnknownDType(state)) return;
  if (node.Is(OpRole::kMerge)) {
    const auto live = std::ranges::find_if(node.inputs, [&](Port port) { return !IsDead(flow, port); });
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (IsDead(flow, node.inputs[i])) state.inputs[i] = flow.info(*live);
    }
  }
  const FlowBodies bodies(node, environment);
  state.bodies = &bodies;
  Infer(state);
  bodies.AppendFindings(findings);
  const bool is_known = HasKnownResults(state);
  if (!node.Is(OpRole::kSwitch, OpRole::kMerge) && node.bodies.empty()) FoldIfAllowed(state, budget);
  node.outputs = std::move(state.outputs);
  if (node.Is(ops::kConst) && is_known) budget.Credit(StoredBytes(node));
}

}  // namespace

FlowBodies::FlowBodies(const FlowNode& node, const Environment& environment)
    : node_(node), environment_(environment), findings_(node.bodies.size()) {}

std::vector<TensorInfo> FlowBodies::Infer(int body, std::span<const TensorInfo> arguments) const {
  Flow flow = *node_.bodies[body];
  findings_[body].clear();
  PropagateShapes(flow, arguments, environment_, findings_[body]);
  std::vector<TensorInfo> results;
  results.reserve(flow.outputs.size());
  for (Port port : flow.outputs) results.push_back(flow.info(port));
  return results;
}

bool FlowBodies::PassesThrough(int body, int position) const {
  return tensorctl::PassesThrough(*node_.bodies[body], position);
}

std::shared_ptr<const Callable> FlowBodies::Compile(int /*body*/, std::span<const TensorInfo> /*arguments*/) const {
  Fail(ErrorKind::kInternal, "analysis does not run bodies");
}

void FlowBodies::AppendFindings(Findings& findings) const {
  for (const Findings& found : findings_) findings.insert(findings.end(), found.begin(), found.end());
}

NodeState StateOf(const Flow& flow, const FlowNode& node, const Environment& environment) {
  NodeState state{.node = &node, .outputs = node.outputs, .environment = &environment};
  state.inputs.reserve(node.inputs.size());
  for (Port port : node.inputs) state.inputs.push_back(flow.info(port));
  return state;
}

bool IsPure(const Flow& flow, const FlowNode& node) {
  if (node.is_broken || node.op->has(kStateful) || node.op->has(kWritesState)) return false;
  const auto is_resource = [](const TensorInfo& info) { return info.dtype == DType::kResource; };
  if (std::ranges::any_of(node.outputs, is_resource)) return false;
  if (std::ranges::any_of(node.inputs, [&](Port port) { return is_resource(flow.info(port)); })) return false;
  // A body's resources are the node's own inputs, or come from the variables and tables in it.
  const auto has_state = [](const auto& self, const FlowNode& outer) -> bool {
    return std::ranges::any_of(outer.bodies, [&](const std::shared_ptr<const Flow>& body) {
      return std::ranges::any_of(body->nodes, [&](const FlowNode& inner) {
        return inner.is_broken || (inner.op->traits & (kStateful | kWritesState)) != 0 || inner.op->holds_state() ||
               self(self, inner);
      });
    });
  };
  return !has_state(has_state, node);
}

int64_t StoredBytes(const FlowNode& constant) {
  const Tensor& elements = constant.attrs.ConstantValue("value").elements;
  return elements ? ContentBytes(elements) : 0;
}

bool IsDead(const Flow& flow, Port port) {
  const FlowNode& node = flow.nodes[port.node];
  if (node.is_dead || node.is_broken || !node.Is(OpRole::kSwitch)) return node.is_dead;
  const Tensor& predicate = flow.info(node.inputs[1]).value;
  return predicate && predicate.scalar<bool>() != (port.output == 1);
}

namespace {

void Propagate(Flow& flow, std::span<const TensorInfo> inputs, const Environment& environment, Findings& findings,
               Folding folding, int64_t hits) {
  FoldingBudget budget(folding);
  for (size_t i = 0; i < inputs.size(); ++i) {
    flow.nodes[flow.inputs[i]].outputs[0] = inputs[i];
    if (inputs[i].value) budget.Credit(static_cast<int64_t>(inputs[i].value.byte_size()));
  }
  for (FlowNode& node : flow.nodes) {
    if (node.Is(ops::kInput)) continue;
    node.is_dead = IsDead(flow, node);
    if (node.is_broken || node.is_dead) continue;
    try {
      InferNode(flow, node, environment, findings, budget);
      if (!node.op->has(kGivesHits) || !flow.info(node.inputs[0]).shape.is_known()) continue;
      for (TensorInfo& output : node.outputs) {
        if (output.shape.rank() > 0 && output.shape[0] == kUnknownDim) output.shape.Set(0, hits);
      }
    } catch (const Error& error) {
      for (TensorInfo& output : node.outputs) output = {output.dtype};
      ReportBroken(node, error.kind() == ErrorKind::kUnsupported ? "unsupported-op" : "shape-mismatch", error,
                   findings);
    }
  }
}

}  // namespace

void PropagateShapes(Flow& flow, std::span<const TensorInfo> inputs, const Environment& environment, Findings& findings,
                     Folding folding) {
  Propagate(flow, inputs, environment, findings, folding, kUnknownDim);
}

void PropagateAssumingHits(Flow& flow, std::span<const TensorInfo> inputs, int64_t hits) {
  Findings ignored;
  Propagate(flow, inputs, Environment(), ignored, Folding::kSmall, hits);
}

void InferAndFoldSmall(NodeState& state) {
  if (HasUnknownDType(state)) return;
  FoldingBudget budget(Folding::kSmall);
  for (const TensorInfo& input : state.inputs)
    budget.Credit(input.value ? static_cast<int64_t>(input.value.byte_size()) : 0);
  Infer(state);
  FoldIfAllowed(state, budget);
}

void InferAndFold(Flow& flow, FlowNode& node, const Environment& environment) {
  FoldingBudget budget(Folding::kAll);
  for (Port port : node.inputs) {
    if (const Tensor& value = flow.info(port).value) budget.Credit(static_cast<int64_t>(value.byte_size()));
  }
  Findings findings;
  InferNode(flow, node, environment, findings, budget);
}

Flow PropagatedBody(const Flow& flow, const FlowNode& node, int body, const Environment& environment) {
  std::vector<TensorInfo> arguments;
  for (const Port port : ArgumentsOf(node)) {
    const int position = static_cast<int>(arguments.size());
    const bool changes = node.Is(OpRole::kLoop) && !PassesThrough(*node.bodies[1], position);
    arguments.push_back(changes ? node.outputs[position] : flow.info(port));
  }
  Flow copy = *node.bodies[body];
  Findings reported_already;
  PropagateShapes(copy, arguments, environment, reported_already);
  return copy;
}

// If has its "then" first. Case takes its last for an index that is out of range.
std::optional<int> TakenBranch(const Flow& flow, const FlowNode& branch) {
  const Tensor& selector = flow.info(branch.inputs[0]).value;
  if (!selector || selector.rank() != 0) return std::nullopt;
  if (branch.Is(ops::kIf))
    return selector.dtype() == DType::kBool ? std::optional(selector.scalar<bool>() ? 0 : 1) : std::nullopt;
  const int64_t index = selector.Aligned().ToInt();
  return static_cast<int>(0 <= index && index < std::ssize(branch.bodies) ? index : std::ssize(branch.bodies) - 1);
}

std::vector<TensorInfo> DeclaredInputs(const Flow& flow) {
  std::vector<TensorInfo> declared;
  declared.reserve(flow.inputs.size());
  for (int input : flow.inputs)
    declared.push_back({flow.info({input, 0}).dtype, flow.nodes[input].attrs.ShapeValue("shape")});
  return declared;
}

}  // namespace tensorctl
