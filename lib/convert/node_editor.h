// Edits the nodes of a graph or of a function's body as a file states them, so that the result can be written.
// It is for edits that must keep all else as it is; lib/passes has the rewrites.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/base/function_ref.h"
#include "lib/graph/graph.h"
#include "lib/graph/unique_names.h"

namespace tensorctl {

// Of an input in either notation: "node:1" and "node:output:1" are both ("node", 1).
TensorName ParseInput(std::string_view input);

inline bool IsControl(std::string_view input) { return input.starts_with('^'); }
std::vector<std::string> DataInputs(const Node& node);
std::vector<std::string> ControlInputs(const Node& node);

// The type attribute of that name, or float32, which is what stripped graphs leave out.
DType TypeOf(const Node& node, std::string_view attr = "T");

// Calls `visit` with the name of each function that the node's attributes refer to.
void ForEachCallee(const Node& node, FunctionRef<void(const std::string&)> visit);

// Holds the nodes while it lives, and puts them back when it ends. References to them stay valid until then.
class NodeEditor {
 public:
  explicit NodeEditor(Graph& graph) : NodeEditor(graph.nodes, nullptr) {}
  explicit NodeEditor(Function& function) : NodeEditor(function.nodes, &function) {}
  NodeEditor(const NodeEditor&) = delete;
  ~NodeEditor();

  // Those there now, each after its inputs but for a loop's way back. Nodes in any other cycle come last.
  std::vector<Node*> Ordered();
  Node* Find(std::string_view input);  // Null if there is no such node.

  // These return the new node's first output, as an input. A number is added to a name that is taken.
  std::string Add(const std::string& name, std::string op, std::vector<std::string> inputs, AttrMap attrs);
  std::string AddConstant(const std::string& name, const Tensor& value, std::vector<std::string> controls = {});
  // For a node that takes `input` too: inside a TensorFlow 1 loop, a constant has to wait for something in that loop.
  std::string AddConstantBeside(std::string_view input, const std::string& name, const Tensor& value);

  // Keeps the node's name and control inputs.
  void Replace(Node& node, std::string op, std::vector<std::string> data_inputs, AttrMap attrs);
  void ReplaceWithConstant(Node& node, const Tensor& value);

  // At the top level: whatever uses `from`, "node:k" or "^node", will use `to`.
  void Redirect(std::string_view from, std::string to);

 private:
  NodeEditor(std::vector<Node>& nodes, Function* function);
  std::string FirstOutput(const Node& node) const;
  // An input with the redirections so far applied.
  std::string Current(std::string input) const;

  std::vector<Node>& home_;
  Function* function_;
  bool has_loop_frames_ = false;
  std::deque<Node> nodes_;
  std::unordered_map<std::string, Node*> by_name_;
  UniqueNames names_;
  std::unordered_map<std::string, std::string> redirections_;
};

// Calls `edit` for the top level and for each function.
void EditEverywhere(Graph& graph, FunctionRef<void(NodeEditor&)> edit);

}  // namespace tensorctl
