// The part of a graph between some inputs and outputs, in the form that is analysed, rewritten and
// run. Nodes are in dependency order, with their ops, complete attributes and dtypes. Function calls
// are inlined, TensorFlow 1's loop frames are While nodes, and reference variables are resources.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/analysis/findings.h"
#include "lib/graph/graph.h"
#include "lib/ops/core/op_def.h"
#include "lib/ops/core/tensor_info.h"
#include "lib/ops/handles.h"

namespace tensorctl {

struct Flow;

// One output of one node.
struct Port {
  int node = -1;
  int output = 0;

  auto operator<=>(const Port&) const = default;
};

struct FlowNode : OpNode {
  std::string op_name;  // Also of an op that we do not have.
  std::vector<Port> inputs;
  std::vector<int> control_inputs;
  std::vector<TensorInfo> outputs;                  // Only the dtypes, until shapes are propagated.
  std::vector<std::shared_ptr<const Flow>> bodies;  // In the order of the op's function attributes.
  int line = 0;
  bool is_broken = false;  // An error was reported for it, so nothing is known of its outputs.

  bool is_dead = false;  // Lies behind a Switch whose constant predicate never leads to it.

  using OpNode::Is;
  bool Is(std::string_view name) const { return op_name == name; }
  bool Is(const char* name) const { return op_name == name; }
};

struct Flow {
  std::vector<FlowNode> nodes;
  // Nodes of the op kInputOp, each with what the graph declares of it: a Placeholder's shape, say.
  std::vector<int> inputs;
  std::vector<Port> outputs;
  std::vector<int> targets;  // Nodes that run for their effects.

  const TensorInfo& info(Port port) const { return nodes[port.node].outputs[port.output]; }
  // Appends a node and returns its first output. The flow is out of order until OrderNodes.
  Port Add(FlowNode node);
};

inline constexpr std::string_view kInputOp = "@Input";

struct FlowRequest {
  // As "node:k". A Placeholder that is needed and not among the inputs stays a Placeholder node.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> targets;  // Names of nodes.
};

// Looks only at the nodes that the request needs. What is wrong with them goes to `findings`; the flow
// can then be analysed further, but not run.
Flow BuildFlow(const Graph& graph, const FlowRequest& request, Findings& findings);

// Gives every output its dtype, from those of the inputs. BuildFlow does it; it is needed again only
// once an input of unknown dtype has got one.
void BindFlowTypes(Flow& flow, Findings& findings);

// Puts the nodes in dependency order, and drops those that no output or target needs, except inputs.
// A cycle is reported and cut.
void OrderNodes(Flow& flow, Findings& findings);
void OrderNodes(Flow& flow);  // For a flow that has no cycle.

// A node of an op that we have, with its attributes completed and its outputs' dtypes still unknown.
FlowNode MakeNode(std::string name, std::string_view op, std::vector<Port> inputs, AttrMap attrs = {});
FlowNode MakeConstant(std::string name, const Tensor& value);
FlowNode MakeInput(std::string name, DType dtype, Shape shape);

// Gives a node another op. It keeps its name, control inputs and what is known of its outputs.
void Rebuild(FlowNode& node, std::string_view op, std::vector<Port> inputs, AttrMap attrs = {});

// Records an error and marks the node broken.
void ReportBroken(FlowNode& node, std::string_view code, const Error& error, Findings& findings);

// Whether result `position` of a body is its argument `position`, handed on unchanged.
bool PassesThrough(const Flow& body, int position);

}  // namespace tensorctl
