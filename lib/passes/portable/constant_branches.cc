//   If(true, x) { then: Neg, else: Abs }   =>   IdentityN(Neg(x))
#include <algorithm>

#include "lib/analysis/propagate.h"
#include "lib/ops/control/functional.h"
#include "lib/passes/anchors.h"
#include "lib/passes/editor.h"

namespace tensorctl {

void InlineConstantBranches(Editor& editor);

namespace {

bool IsDecided(const Editor& editor, int index) {
  if (!editor.IsSound(index, OpRole::kBranch)) return false;
  const FlowNode& node = editor.node(index);
  const auto is_typed = [&](Port port) { return editor.info(port).dtype != DType::kUnknown; };
  return editor.info(node.inputs[0]).value && std::ranges::all_of(node.inputs, is_typed);
}

// Inferred for the node's arguments, and with the branches inside it that this decides resolved too.
Flow Specialized(const Editor& editor, const FlowNode& node, int branch) {
  Flow body = *node.bodies[branch];
  std::vector<TensorInfo> arguments;
  for (Port port : ArgumentsOf(node)) arguments.push_back(editor.info(port));
  Findings reported_already;
  PropagateShapes(body, arguments, editor.context().environment, reported_already, Folding::kAll);
  Editor inner(body, editor.context());
  InlineConstantBranches(inner);
  OrderNodes(body);
  return body;
}

// The outputs of an op that we lack have names only inside a function, so such a branch stays one.
void CallBranch(Editor& editor, int index, int branch) {
  const FlowNode node = editor.node(index);
  AttrMap attrs = {{"Tout", *node.attrs.Find("Tout")},
                   {"f", node.Is(ops::kIf) ? node.attrs.Function(branch == 0 ? "then_branch" : "else_branch")
                                           : node.attrs.Functions("branches")[branch]}};
  editor.Rebuild(index,
                 {ops::kStatefulPartitionedCall, {node.inputs.begin() + 1, node.inputs.end()}, std::move(attrs)});
  editor.Update(index, [&](FlowNode& call) { call.bodies = {node.bodies[branch]}; });
}

void Inline(Editor& editor, int index, Flow body) {
  const FlowNode outer = editor.node(index);
  std::vector<int> start;  // One node, unless there is nothing to wait for.
  if (!outer.control_inputs.empty()) start = {editor.Add(index, {ops::kNoOp}).node};
  std::vector<Port> places(body.nodes.size(), Port());  // Of each node's first output.
  for (size_t k = 0; k < body.inputs.size(); ++k) places[body.inputs[k]] = outer.inputs[k + 1];
  const auto moved = [&](Port port) { return Port{places[port.node].node, places[port.node].output + port.output}; };
  const auto is_argument = [&](Port port) { return body.nodes[port.node].Is(ops::kInput); };
  const auto awaited = [&](int node) {
    return is_argument({node, 0}) ? editor.NodeToAwait(places[node]) : places[node].node;
  };
  for (int i = 0; i < std::ssize(body.nodes); ++i) {
    if (is_argument({i, 0})) continue;
    FlowNode node = body.nodes[i];
    const bool is_first = std::ranges::any_of(node.inputs, is_argument) || !IsPure(body, node);
    for (Port& port : node.inputs) port = moved(port);
    for (int& control : node.control_inputs) control = awaited(control);
    if (is_first) node.control_inputs.insert(node.control_inputs.end(), start.begin(), start.end());
    places[i] = {editor.Insert(std::move(node)), 0};
  }
  std::vector<Port> results(body.outputs.size());
  std::ranges::transform(body.outputs, results.begin(), moved);
  std::vector<int> effects = start;
  for (int target : body.targets) effects.push_back(awaited(target));
  editor.Update(index, [&](FlowNode& node) { node.control_inputs = effects; });
  editor.Rebuild(index, {results.empty() ? ops::kNoOp : ops::kIdentityN, results});
}

}  // namespace

void InlineConstantBranches(Editor& editor) {
  std::optional<Anchors> anchors;
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (!IsDecided(editor, i)) continue;
    if (!anchors) anchors.emplace(editor.flow());
    // The branch follows the effects before each of its inputs, even one that it does not read.
    std::vector<int> controls = editor.node(i).control_inputs;
    for (Port port : std::vector(editor.node(i).inputs)) {
      if (anchors->HasAny(port.node)) controls.push_back(editor.NodeToAwait(port));
    }
    editor.Update(i, [&](FlowNode& node) { node.control_inputs = controls; });
    const FlowNode& node = editor.node(i);
    const int branch =
        ChooseBranch(*node.op, editor.info(node.inputs[0]).value.Aligned(), static_cast<int>(node.bodies.size()));
    Flow body = Specialized(editor, node, branch);
    if (std::ranges::count(body.nodes, nullptr, &FlowNode::op) > 0) {
      CallBranch(editor, i, branch);
    } else {
      Inline(editor, i, std::move(body));
    }
  }
}

}  // namespace tensorctl
