#include <algorithm>

#include "lib/analysis/flow_stages.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

bool TakesReference(const FlowNode& node, int input) {
  return ArgAt(SignatureOf(*node.op).inputs, node.attrs, input).is_ref;
}

bool GivesReference(const FlowNode& node) {
  const std::vector<ArgSpec>& outputs = SignatureOf(*node.op).outputs;
  return !outputs.empty() && outputs[0].is_ref;
}

// TensorFlow assigns in place, so what Identity, Switch and a loop's constants hand on still shows
// later assignments. Graphs rely on that, and reading as late as possible gives the same.
bool HandsOnReference(const FlowNode& node, int input) {
  if (node.Is("RefMerge")) return true;
  if (input > 0) return false;
  return node.op_name.starts_with("Ref") || node.Is("Identity") || node.Is("Switch") ||
         (node.Is("Enter") && node.attrs.Bool("is_constant"));
}

// Per node, the dtype of the variable that its output refers to, or unknown if it is a plain value.
std::vector<DType> FindReferences(const Flow& flow) {
  std::vector<DType> referred(flow.nodes.size(), DType::kUnknown);
  std::vector<int> work;
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const FlowNode& node = flow.nodes[i];
    if (node.is_broken || !node.inputs.empty() || !GivesReference(node)) continue;
    referred[i] = DeclaredType(SignatureOf(*node.op).outputs, node.attrs, 0);
    work.push_back(i);
  }
  if (work.empty()) return referred;
  std::vector<std::vector<int>> forwarders(flow.nodes.size());
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const FlowNode& node = flow.nodes[i];
    for (int k = 0; !node.is_broken && k < std::ssize(node.inputs); ++k) {
      if (HandsOnReference(node, k) || (k == 0 && GivesReference(node))) forwarders[node.inputs[k].node].push_back(i);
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

// Freezing turns variables into constants, but leaves the ops that updated them.
void ReplaceUpdateOfConstant(FlowNode& node) {
  if (node.Is("Assign")) Rebuild(node, "Identity", {node.inputs[1]});
  if (node.Is("AssignAdd")) Rebuild(node, "AddV2", node.inputs);
  if (node.Is("AssignSub")) Rebuild(node, "Sub", node.inputs);
}

}  // namespace

void LowerReferences(Flow& flow) {
  const std::vector<DType> referred = FindReferences(flow);
  const auto is_reference = [&](Port port) {
    return referred[port.node] != DType::kUnknown &&
           !(port.output == 1 && flow.nodes[port.node].op_name.ends_with("Merge"));
  };
  const auto read = [&](Port port, std::vector<int> after) {
    FlowNode node = MakeNode(flow.nodes[port.node].name, "ReadVariableOp", {port}, {{"dtype", referred[port.node]}});
    node.control_inputs = std::move(after);
    return flow.Add(std::move(node));
  };
  for (int i = 0; i < std::ssize(referred); ++i) {
    if (flow.nodes[i].is_broken) continue;
    if (!flow.nodes[i].inputs.empty() && !is_reference(flow.nodes[i].inputs[0])) ReplaceUpdateOfConstant(flow.nodes[i]);
    for (int k = 0; k < std::ssize(flow.nodes[i].inputs); ++k) {
      const FlowNode& node = flow.nodes[i];
      if (!is_reference(node.inputs[k]) || TakesReference(node, k) || HandsOnReference(node, k)) continue;
      const Port value = read(node.inputs[k], node.Is("Merge") ? std::vector<int>() : node.control_inputs);
      flow.nodes[i].inputs[k] = value;
    }
    FlowNode& node = flow.nodes[i];
    if (node.op_name.starts_with("Ref")) Rebuild(node, std::string(node.op_name.substr(3)), node.inputs, node.attrs);
    if (referred[i] != DType::kUnknown && !GivesReference(node)) node.attrs.Set("T", DType::kResource);
  }
  for (Port& output : flow.outputs) {
    if (is_reference(output)) output = read(output, {});
  }
}

}  // namespace tensorctl
