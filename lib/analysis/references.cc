#include "lib/analysis/references.h"

#include <algorithm>

#include "lib/analysis/flow_stages.h"
#include "lib/analysis/traces.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

bool TakesReference(const FlowNode& node, int input) {
  return ArgAt(SignatureOf(*node.op).inputs, node.attrs, input).is_ref;
}

// TensorFlow assigns in place, so what Identity, Switch and a loop's constants hand on still shows
// later assignments. Graphs rely on that, and reading as late as possible gives the same.
bool HandsOnReference(const FlowNode& node, int input) {
  if (node.op->has(kReferenceForm)) return input == 0 || node.Is(OpRole::kMerge);
  return input == 0 &&
         (node.Is(ops::kIdentity, OpRole::kSwitch) || (node.Is(ops::kEnter) && node.attrs.Bool("is_constant")));
}

// Per node, the dtype of the variable that its output refers to, or unknown if it is a plain value.
std::vector<DType> FindReferences(const Flow& flow) {
  std::vector<DType> referred(flow.nodes.size(), DType::kUnknown);
  std::vector<int> work;
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const FlowNode& node = flow.nodes[i];
    if (node.is_broken || !node.inputs.empty() || !MakesReference(*node.op)) continue;
    referred[i] = DeclaredType(SignatureOf(*node.op).outputs, node.attrs, 0);
    work.push_back(i);
  }
  if (work.empty()) return referred;
  std::vector<std::vector<int>> forwarders(flow.nodes.size());
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const FlowNode& node = flow.nodes[i];
    for (int k = 0; !node.is_broken && k < std::ssize(node.inputs); ++k) {
      if (HandsOnReference(node, k) || (k == 0 && MakesReference(*node.op)))
        forwarders[node.inputs[k].node].push_back(i);
    }
  }
  while (!work.empty()) {
    const int source = work.back();
    work.pop_back();
    for (int next : forwarders[source]) {
      if (referred[next] != DType::kUnknown) continue;
      referred[next] = referred[source];
      work.push_back(next);
    }
  }
  return referred;
}

// An op that we cannot look into may write to its first input, if TensorFlow gives it the reference there.
bool MayWriteTo(const Flow& flow, Port port, int input) {
  const Node* producer = flow.nodes[port.node].origin.node;
  return input == 0 && producer != nullptr && GivesReference(*producer);
}

void ReplaceUpdateOfConstant(FlowNode& node) {
  const std::optional<OpHandle> op = UpdateOfValue(*node.op);
  if (op) Rebuild(node, *op, node.Is(ops::kAssign) ? std::vector{node.inputs[1]} : node.inputs);
}

}  // namespace

bool MakesReference(const OpDef& op) {
  const std::vector<ArgSpec>& outputs = SignatureOf(op).outputs;
  return !outputs.empty() && outputs[0].is_ref;
}

bool GivesReference(const Node& node) {
  const OpDef* op = OpOf(node);
  return op != nullptr && (op->has(kReferenceForm) || MakesReference(*op));
}

const OpDef& ReferenceFormOf(const OpDef& op) {
  static const std::vector<const OpDef*> forms = [] {
    std::vector<const OpDef*> all = AllOps();
    std::erase_if(all, [](const OpDef* row) { return !row->has(kReferenceForm); });
    return all;
  }();
  const auto form = std::ranges::find(forms, op.name, &OpDef::alias);
  return form != forms.end() ? **form : op;
}

std::optional<OpHandle> UpdateOfValue(const OpDef& op) {
  if (op.Is(ops::kAssign)) return ops::kIdentity;
  if (op.Is(ops::kAssignAdd)) return ops::kAddV2;
  return op.Is(ops::kAssignSub) ? std::optional(ops::kSub) : std::nullopt;
}

void LowerReferences(Flow& flow) {
  const std::vector<DType> referred = FindReferences(flow);
  const auto is_reference = [&](Port port) {
    return referred[port.node] != DType::kUnknown && !(port.output == 1 && flow.nodes[port.node].Is(OpRole::kMerge));
  };
  const auto read = [&, implicit = std::make_shared<ImplicitRead>()](Port port, std::vector<int> after) {
    FlowNode node =
        MakeNode(flow.nodes[port.node].name, ops::kReadVariableOp, {port}, {{"dtype", referred[port.node]}});
    node.control_inputs = std::move(after);
    node.parameters = implicit;
    node.is_intermediate = true;
    return flow.Add(std::move(node));
  };
  for (int i = 0; i < std::ssize(referred); ++i) {
    if (FlowNode& node = flow.nodes[i]; !node.is_broken && !node.inputs.empty() && !is_reference(node.inputs[0]) &&
                                        !flow.nodes[node.inputs[0].node].is_broken) {
      ReplaceUpdateOfConstant(node);
    }
    for (int k = 0; k < std::ssize(flow.nodes[i].inputs); ++k) {
      const FlowNode& node = flow.nodes[i];
      if (!is_reference(node.inputs[k])) continue;
      if (node.is_broken ? MayWriteTo(flow, node.inputs[k], k) : TakesReference(node, k) || HandsOnReference(node, k))
        continue;
      const Port value = read(node.inputs[k], node.Is(OpRole::kMerge) ? std::vector<int>() : node.control_inputs);
      flow.nodes[i].inputs[k] = value;
    }
    FlowNode& node = flow.nodes[i];
    if (node.is_broken) continue;
    if (node.op->has(kReferenceForm)) Rebuild(node, OpHandle{node.op->alias}, node.inputs, node.attrs);
    if (referred[i] != DType::kUnknown && !MakesReference(*node.op)) node.attrs.Set("T", DType::kResource);
  }
  for (Port& output : flow.outputs) {
    if (is_reference(output)) output = read(output, {});
  }
}

}  // namespace tensorctl
