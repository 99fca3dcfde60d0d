// A variable's handle travels through identities, loops and calls. Where all that happens to it is reading, the value
// can travel instead:
//
//   VarHandleOp -> While(resource) -> ReadVariableOp   =>   Const -> While(float32) -> Identity
#include "lib/analysis/freeze_variables.h"

#include <algorithm>

#include "lib/analysis/state_use.h"
#include "lib/analysis/traces.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

using Frozen = std::map<std::string, const Tensor*>;
using Values = std::vector<const Tensor*>;  // For each of some tensors; null where it is no frozen variable.

void BecomeConstant(FlowNode& node, const Tensor& value) {
  Rebuild(node, ops::kConst, {}, {{"dtype", value.dtype()}, {"value", Constant::Of(value)}});
  node.outputs[0] = {value.dtype()};
}

void ReadValueInstead(Flow& flow, int index) {
  const FlowNode read = flow.nodes[index];
  if (read.Is(ops::kReadVariableOp)) {
    Rebuild(flow.nodes[index], ops::kIdentity, read.inputs);
    flow.nodes[index].parameters = read.parameters;
    // It only repeated what its reader waits for.
    if (read.ParametersAs<ImplicitRead>() != nullptr) flow.nodes[index].control_inputs.clear();
  } else if (read.Is(ops::kVariableShape, ops::kResourceGatherNd)) {
    Rebuild(flow.nodes[index], read.Is(ops::kVariableShape) ? ops::kShape : ops::kGatherNd, read.inputs, read.attrs);
  } else if (read.Is(ops::kResourceGather)) {
    const Port axis = flow.Add(MakeConstant(read.name + "/axis", Tensor::Scalar(read.attrs.Int("batch_dims"))));
    Rebuild(flow.nodes[index], ops::kGatherV2, {read.inputs[0], read.inputs[1], axis}, read.attrs);
  } else {  // It asks whether there is a value. Waiting keeps it in its branch.
    const int variable = NodeToAwait(flow, read.inputs[0]);
    BecomeConstant(flow.nodes[index], Tensor::Scalar(true));
    flow.nodes[index].control_inputs.push_back(variable);
  }
  BindNodeTypes(flow, flow.nodes[index]);
}

void Retype(FlowNode& node, const Values& inputs, const Values& outputs) {
  const OpSignature& signature = SignatureOf(*node.op);
  for (int k = 0; k < std::ssize(inputs); ++k) {
    if (inputs[k] != nullptr) SetDeclaredType(signature.inputs, node.attrs, k, inputs[k]->dtype());
  }
  std::vector<Shape> shapes =
      node.attrs.Find("output_shapes") != nullptr ? node.attrs.Shapes("output_shapes") : std::vector<Shape>();
  for (int k = 0; k < std::min(std::ssize(outputs), std::ssize(node.outputs)); ++k) {
    if (outputs[k] == nullptr) continue;
    SetDeclaredType(signature.outputs, node.attrs, k, outputs[k]->dtype());
    node.outputs[k] = {outputs[k]->dtype()};
    if (k < std::ssize(shapes)) shapes[k] = outputs[k]->shape();
  }
  if (!shapes.empty()) node.attrs.Set("output_shapes", Attr::ListOf(shapes));
  node.attrs.Erase("_read_only_resource_inputs");
}

Values Freeze(Flow& flow, std::span<const Tensor* const> arguments, const Frozen& frozen);

// All bodies of a branch give the same, and a loop's step is its last body.
Values FreezeBodies(Flow& flow, FlowNode& node, const Values& inputs, const Frozen& frozen) {
  Values results;
  for (std::shared_ptr<const Flow>& shared : node.bodies) {
    Flow body = *shared;
    results = Freeze(body, std::span(inputs).last(ArgumentsOf(node).size()), frozen);
    flow.is_rewritten = flow.is_rewritten || body.is_rewritten;
    shared = std::make_shared<Flow>(std::move(body));
  }
  return results;
}

Values Freeze(Flow& flow, std::span<const Tensor* const> arguments, const Frozen& frozen) {
  std::vector<Values> behind(flow.nodes.size());
  const auto values_at = [&](std::span<const Port> ports) {
    Values values(ports.size());
    for (size_t k = 0; k < ports.size(); ++k) {
      if (ports[k].output < std::ssize(behind[ports[k].node])) values[k] = behind[ports[k].node][ports[k].output];
    }
    return values;
  };
  const auto has_any = [](const Values& values) { return std::ranges::count(values, nullptr) < std::ssize(values); };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == nullptr) continue;
    behind[flow.inputs[i]] = {arguments[i]};
    flow.nodes[flow.inputs[i]].outputs[0] = {arguments[i]->dtype()};
  }
  for (int i = 0; i < std::ssize(behind); ++i) {
    FlowNode& node = flow.nodes[i];
    if (node.is_broken || node.Is(ops::kInput)) continue;
    const Values inputs = values_at(node.inputs);
    if (IsVariable(node)) {
      const auto found = frozen.find(ResourceName(node));
      if (found == frozen.end()) continue;
      BecomeConstant(node, *found->second);
      behind[i] = {found->second};
    } else if (!node.bodies.empty()) {
      behind[i] = FreezeBodies(flow, node, inputs, frozen);
      if (has_any(inputs) || has_any(behind[i])) Retype(node, inputs, behind[i]);
    } else if (has_any(inputs) && node.Is(OpRole::kRead)) {
      ReadValueInstead(flow, i);
    } else if (has_any(inputs)) {
      behind[i] = node.Is(ops::kIdentityN) ? inputs : Values(node.Is(OpRole::kSwitch) ? 2 : 1, inputs[0]);
      Retype(node, inputs, behind[i]);
    }
  }
  flow.is_rewritten = flow.is_rewritten || std::ranges::any_of(behind, has_any);
  Values results = values_at(flow.outputs);
  if (flow.nodes.size() > behind.size()) OrderNodes(flow);
  return results;
}

}  // namespace

std::set<std::string> FreezeVariables(Flow& flow, const std::map<std::string, Tensor>& values) {
  Frozen frozen;
  std::set<std::string> names;
  for (const auto& [name, use] : FindStateUses(flow)) {
    const auto value = values.find(name);
    if (value == values.end() || use.may_change() || !IsVariable(*use.holder)) continue;
    if (kHandles.contains(value->second.dtype()) || value->second.dtype() != use.holder->attrs.Type("dtype")) continue;
    frozen[name] = &value->second;
    names.insert(name);
  }
  if (!frozen.empty()) Freeze(flow, {}, frozen);
  return names;
}

}  // namespace tensorctl
