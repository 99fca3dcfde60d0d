#include "lib/analysis/flow.h"

#include <algorithm>

#include "lib/analysis/flow_stages.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

void BindBodyTypes(FlowNode& node, std::span<const DType> inputs, Findings& findings) {
  // If and Case keep their first input for themselves.
  const std::span<const DType> arguments = node.op->inputs.starts_with("input:") ? inputs : inputs.subspan(1);
  for (std::shared_ptr<const Flow>& shared : node.bodies) {
    Flow body = *shared;
    Require(body.inputs.size() == arguments.size(), "it passes {} arguments to a function that takes {}",
            arguments.size(), body.inputs.size());
    for (size_t i = 0; i < arguments.size(); ++i) body.nodes[body.inputs[i]].outputs[0].dtype = arguments[i];
    BindFlowTypes(body, findings);
    shared = std::make_shared<Flow>(std::move(body));
  }
}

void BindNodeTypes(Flow& flow, FlowNode& node, Findings& findings) {
  std::vector<DType> inputs;
  inputs.reserve(node.inputs.size());
  for (Port port : node.inputs) inputs.push_back(flow.info(port).dtype);
  const std::vector<DType> outputs = BindTypes(node, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) node.outputs[i].dtype = outputs[i];
  for (size_t i = 0; i < inputs.size(); ++i) {
    FlowNode& producer = flow.nodes[node.inputs[i].node];
    if (producer.Is(kInputOp)) producer.outputs[0].dtype = inputs[i];
  }
  if (!node.bodies.empty()) BindBodyTypes(node, inputs, findings);
}

}  // namespace

Port Flow::Add(FlowNode node) {
  nodes.push_back(std::move(node));
  return {static_cast<int>(nodes.size()) - 1, 0};
}

FlowNode MakeNode(std::string name, std::string_view op, std::vector<Port> inputs, AttrMap attrs) {
  FlowNode node;
  node.name = std::move(name);
  Rebuild(node, op, std::move(inputs), std::move(attrs));
  return node;
}

FlowNode MakeConstant(std::string name, const Tensor& value) {
  FlowNode node = MakeNode(std::move(name), "Const", {}, {{"dtype", value.dtype()}, {"value", Constant::Of(value)}});
  node.outputs[0] = TensorInfo::OfValue(value);
  return node;
}

FlowNode MakeInput(std::string name, DType dtype, Shape shape) {
  FlowNode node = MakeNode(std::move(name), kInputOp, {}, {{"dtype", dtype}, {"shape", shape}});
  node.outputs[0] = {dtype, std::move(shape)};
  return node;
}

void Rebuild(FlowNode& node, std::string_view op, std::vector<Port> inputs, AttrMap attrs) {
  node.op = FindOp(op);
  if (node.op == nullptr) Fail(ErrorKind::kInternal, "the op table lacks {}", op);
  node.op_name = op;
  node.inputs = std::move(inputs);
  node.attrs = std::move(attrs);
  node.bodies.clear();
  CompleteAttrs(node, static_cast<int>(node.inputs.size()));
  node.outputs.resize(CountArgs(SignatureOf(*node.op).outputs, node.attrs));
}

void ReportBroken(FlowNode& node, std::string_view code, const Error& error, Findings& findings) {
  node.is_broken = true;
  findings.push_back(
      {Severity::kError, std::string(code), node.name, node.op_name, error.what(), node.line, error.kind()});
}

bool PassesThrough(const Flow& body, int position) {
  if (position >= std::ssize(body.outputs) || position >= std::ssize(body.inputs)) return false;
  Port port = body.outputs[position];
  while (body.nodes[port.node].Is("Identity") && !body.nodes[port.node].is_broken)
    port = body.nodes[port.node].inputs[0];
  return port.node == body.inputs[position];
}

void BindFlowTypes(Flow& flow, Findings& findings) {
  for (FlowNode& node : flow.nodes) {
    if (node.is_broken || node.Is(kInputOp)) continue;
    try {
      BindNodeTypes(flow, node, findings);
    } catch (const Error& error) {
      ReportBroken(node, error.kind() == ErrorKind::kUnsupported ? "unsupported-dtype" : "dtype-mismatch", error,
                   findings);
    }
  }
}

void Legalize(Flow& flow, Findings& findings) {
  DecomposeComposites(flow, findings);
  LowerReferences(flow);
  RaiseLoops(flow, findings);
  OrderNodes(flow, findings);
}

Flow BuildFlow(const Graph& graph, const FlowRequest& request, Findings& findings) {
  Flow flow = ExpandGraph(graph, request, findings);
  Legalize(flow, findings);
  BindFlowTypes(flow, findings);
  return flow;
}

}  // namespace tensorctl
