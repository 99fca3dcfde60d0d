#include "lib/analysis/flow.h"

#include <algorithm>

#include "lib/analysis/flow_stages.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

void BindBodyTypes(const Flow& flow, FlowNode& node, Findings& findings) {
  const std::span<const Port> arguments = ArgumentsOf(node);
  for (std::shared_ptr<const Flow>& shared : node.bodies) {
    Flow body = *shared;
    Require(body.inputs.size() == arguments.size(), "it passes {} arguments to a function that takes {}",
            arguments.size(), body.inputs.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      const int position = static_cast<int>(node.inputs.size() - arguments.size() + i);
      const DType dtype = flow.info(arguments[i]).dtype;
      body.nodes[body.inputs[i]].outputs[0].dtype =
          dtype != DType::kUnknown ? dtype : DeclaredType(SignatureOf(*node.op).inputs, node.attrs, position);
    }
    BindFlowTypes(body, findings);
    shared = std::make_shared<Flow>(std::move(body));
  }
}

}  // namespace

std::vector<std::string> FlowNode::OriginPaths() const {
  std::vector<std::string> paths = {origin.node != nullptr ? origin.Path() : name};
  for (const Origin& other : absorbed) {
    if (std::string path = other.Path(); std::ranges::count(paths, path) == 0) paths.push_back(std::move(path));
  }
  return paths;
}

Port Flow::Add(FlowNode node) {
  nodes.push_back(std::move(node));
  return {static_cast<int>(nodes.size()) - 1, 0};
}

FlowNode MakeNode(std::string name, OpHandle op, std::vector<Port> inputs, AttrMap attrs) {
  FlowNode node;
  node.name = std::move(name);
  Rebuild(node, op, std::move(inputs), std::move(attrs));
  return node;
}

FlowNode MakeConstant(std::string name, const Tensor& value) {
  FlowNode node =
      MakeNode(std::move(name), ops::kConst, {}, {{"dtype", value.dtype()}, {"value", Constant::Of(value)}});
  node.outputs[0] = TensorInfo::OfValue(value);
  return node;
}

FlowNode MakeInput(std::string name, DType dtype, Shape shape) {
  FlowNode node = MakeNode(std::move(name), ops::kInput, {}, {{"dtype", dtype}, {"shape", shape}});
  node.outputs[0] = {dtype, std::move(shape)};
  return node;
}

void Rebuild(FlowNode& node, OpHandle op, std::vector<Port> inputs, AttrMap attrs) {
  node.op = &RowOf(op);
  node.op_name = node.op->name;
  node.inputs = std::move(inputs);
  node.attrs = std::move(attrs);
  node.bodies.clear();
  node.parameters = nullptr;
  for (const std::string& unknown : CompleteAttrs(node, static_cast<int>(node.inputs.size())))
    node.attrs.Erase(unknown);
  node.outputs.resize(CountArgs(SignatureOf(*node.op).outputs, node.attrs));
}

int NodeToAwait(Flow& flow, Port port) {
  if (!flow.nodes[port.node].Is(OpRole::kSwitch)) return port.node;
  FlowNode side = MakeNode(flow.nodes[port.node].name, ops::kIdentity, {port}, {{"T", flow.info(port).dtype}});
  side.outputs[0] = flow.info(port);
  side.is_intermediate = true;
  return flow.Add(std::move(side)).node;
}

void ReportBroken(FlowNode& node, std::string_view code, const Error& error, Findings& findings) {
  Finding finding{Severity::kError, std::string(code), node.name,   node.stated_op(),
                  error.what(),     node.line(),       error.kind()};
  if (error.kind() == ErrorKind::kInternal || error.kind() == ErrorKind::kResource)
    throw Error(error.kind(), ToString(finding));
  node.is_broken = true;
  findings.push_back(std::move(finding));
}

// A call's later results are nodes of their own, named "call:k".
std::string TensorNameOf(const Flow& flow, Port port) {
  const std::string& name = flow.nodes[port.node].name;
  return ToString(port.output == 0 ? TensorName::Parse(name) : TensorName{name, port.output});
}

bool BreaksEdges(const Finding& finding) {
  return finding.code == "unknown-name" || finding.code == "dangling-input" || finding.code == "cycle" ||
         finding.code == "bad-loop";
}

std::span<const Port> ArgumentsOf(const FlowNode& node) {
  return std::span(node.inputs).subspan(node.Is(OpRole::kBranch) ? 1 : 0);
}

bool PassesThrough(const Flow& body, int position) {
  if (position >= std::ssize(body.outputs) || position >= std::ssize(body.inputs)) return false;
  Port port = body.outputs[position];
  while (body.nodes[port.node].Is(ops::kIdentity) && !body.nodes[port.node].is_broken)
    port = body.nodes[port.node].inputs[0];
  return port.node == body.inputs[position];
}

void BindNodeTypes(Flow& flow, FlowNode& node) {
  std::vector<DType> inputs;
  inputs.reserve(node.inputs.size());
  for (Port port : node.inputs) inputs.push_back(flow.info(port).dtype);
  const std::vector<DType> outputs = BindTypes(node, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) node.outputs[i].dtype = outputs[i];
  bool disagrees = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    FlowNode& producer = flow.nodes[node.inputs[i].node];
    if (!producer.Is(ops::kInput)) continue;
    if (producer.outputs[0].dtype == DType::kUnknown) producer.outputs[0].dtype = inputs[i];
    disagrees = disagrees || producer.outputs[0].dtype != inputs[i];
  }
  // An input that it reads twice has the dtype of the first use now, which the second has to take.
  if (disagrees) BindNodeTypes(flow, node);
}

void BindFlowTypes(Flow& flow, Findings& findings) {
  for (FlowNode& node : flow.nodes) {
    if (node.is_broken || node.Is(ops::kInput)) continue;
    try {
      BindNodeTypes(flow, node);
      if (!node.bodies.empty()) BindBodyTypes(flow, node, findings);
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
