// The part of a graph between some inputs and outputs, in the form that is analysed, rewritten and
// run. Nodes are in dependency order, with their ops, complete attributes and dtypes. Function calls
// are inlined, TensorFlow 1's loop frames are While nodes, and reference variables are resources.
// A flow points into its graph, which must outlive it unchanged.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lib/analysis/findings.h"
#include "lib/analysis/origin.h"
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
  Origin origin;
  std::vector<Origin> absorbed;  // Of the other nodes whose work it has taken over.
  bool is_intermediate = false;  // Only a step towards the value that its name stands for.
  bool is_broken = false;        // An error was reported for it, so nothing is known of its outputs.
  bool is_dead = false;          // Lies behind a Switch whose constant predicate never leads to it.

  // For messages: the op and the line that the file has, whatever the node has become since.
  const std::string& stated_op() const { return origin.node != nullptr ? origin.node->op : op_name; }
  int line() const { return origin.line(); }
  // The paths of all the graph's nodes that it stands for, its own first.
  std::vector<std::string> OriginPaths() const;
};

struct Flow {
  std::vector<FlowNode> nodes;
  // Nodes of the op ops::kInput, each with what the graph declares of it: a Placeholder's shape, say.
  std::vector<int> inputs;
  std::vector<Port> outputs;
  std::vector<int> targets;          // Nodes that run for their effects.
  std::shared_ptr<const Call> call;  // Of a function's body.
  bool is_rewritten = false;         // It, or a body inside it, no longer is what the graph states.

  const TensorInfo& info(Port port) const { return nodes[port.node].outputs[port.output]; }
  // Appends a node and returns its first output. The flow is out of order until OrderNodes.
  Port Add(FlowNode node);
};

// Which calls are replaced by their functions' nodes. One that stays is a node with a body.
enum class Inlining {
  kAll,
  // For a flow that is to be written back. A node whose function cannot be followed is then broken, and no more.
  kWherePossible,  // Not if the function has an op that we lack, since its outputs have no known numbers.
  kWhereNeeded,    // And only if the function's name is the node's op. A body keeps even its unused nodes.
};

struct FlowRequest {
  // As "node:k", or "call/node:k" inside a function. A Placeholder that is needed and not among the inputs stays one.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> targets;  // Names of nodes.
  Inlining inlining = Inlining::kAll;
};

// Looks only at the nodes that the request needs. What is wrong with them goes to `findings`; the flow
// can then be analysed further, but not run.
Flow BuildFlow(const Graph& graph, const FlowRequest& request, Findings& findings);

// Gives every output its dtype, from those of the inputs. BuildFlow does it; it is needed again only
// once an input of unknown dtype has got one.
void BindFlowTypes(Flow& flow, Findings& findings);
void BindNodeTypes(Flow& flow, FlowNode& node);  // Not inside its bodies. Throws what is wrong.

// Puts the nodes in dependency order, and drops those that no output or target needs, except inputs.
// A cycle is reported and cut.
void OrderNodes(Flow& flow, Findings& findings);
void OrderNodes(Flow& flow);  // For a flow that has no cycle.

// A node of an op that we have, with its attributes completed and its outputs' dtypes still unknown.
FlowNode MakeNode(std::string name, OpHandle op, std::vector<Port> inputs, AttrMap attrs = {});
FlowNode MakeConstant(std::string name, const Tensor& value);
FlowNode MakeInput(std::string name, DType dtype, Shape shape);

// Gives a node another op, and those of `attrs` that the op has. It keeps its name, origin, control inputs and what is
// known of its outputs.
void Rebuild(FlowNode& node, OpHandle op, std::vector<Port> inputs, AttrMap attrs = {});

// A node that runs after the port has its value, and only if it has one. For a Switch's output it is added.
int NodeToAwait(Flow& flow, Port port);

// Records an error and marks the node broken. An internal or resource error is no fault of the node, and is thrown.
void ReportBroken(FlowNode& node, std::string_view code, const Error& error, Findings& findings);

// As a request would name it.
std::string TensorNameOf(const Flow& flow, Port port);

// Whether the fault left a node without some of its edges.
bool BreaksEdges(const Finding& finding);

// Whether it hands its one input on as it is, whatever that holds.
inline bool IsIdentity(const FlowNode& node) {
  return node.op != nullptr && node.op->has(kView) && node.op->has(kAnyShape);
}

// The inputs of a loop, branch or call that its bodies get.
std::span<const Port> ArgumentsOf(const FlowNode& node);

// Whether result `position` of a body is its argument `position`, handed on unchanged.
bool PassesThrough(const Flow& body, int position);

}  // namespace tensorctl
