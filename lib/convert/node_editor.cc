#include "lib/convert/node_editor.h"

#include <algorithm>

#include "lib/ops/core/signature.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

std::vector<std::string> InputsWhere(const Node& node, bool is_control) {
  std::vector<std::string> inputs = node.inputs;
  std::erase_if(inputs, [&](const std::string& input) { return IsControl(input) != is_control; });
  return inputs;
}

void VisitCallees(const Attr& attr, FunctionRef<void(const std::string&)> visit) {
  if (const auto* list = attr.get_if<AttrList>()) {
    for (const Attr& item : *list) VisitCallees(item, visit);
  } else if (const auto* function = attr.get_if<FunctionName>()) {
    visit(function->name);
    if (!function->attrs) return;
    for (const auto& [name, inner] : *function->attrs) VisitCallees(inner, visit);
  }
}

AttrMap ConstantAttrs(const Tensor& value) { return {{"dtype", value.dtype()}, {"value", Constant::Of(value)}}; }

}  // namespace

TensorName ParseInput(std::string_view input) {
  TensorName name = TensorName::Parse(input);
  name.node = name.node.substr(0, name.node.find(':'));
  return name;
}

std::vector<std::string> DataInputs(const Node& node) { return InputsWhere(node, false); }
std::vector<std::string> ControlInputs(const Node& node) { return InputsWhere(node, true); }

DType TypeOf(const Node& node, std::string_view attr) {
  const auto* dtype = node.attrs.FindAs<DType>(attr);
  return dtype != nullptr ? WithoutRef(*dtype) : DType::kFloat32;
}

void ForEachCallee(const Node& node, FunctionRef<void(const std::string&)> visit) {
  for (const auto& [name, attr] : node.attrs) VisitCallees(attr, visit);
}

NodeEditor::NodeEditor(std::vector<Node>& nodes, Function* function)
    : home_(nodes), function_(function), nodes_(std::move_iterator(nodes.begin()), std::move_iterator(nodes.end())) {
  home_.clear();
  for (Node& node : nodes_) {
    by_name_.emplace(node.name, &node);
    names_.Take(node.name);
    has_loop_frames_ = has_loop_frames_ || Is(node, ops::kEnter);
  }
}

NodeEditor::~NodeEditor() {
  for (Node& node : nodes_) {
    if (node.op.empty()) continue;
    for (std::string& input : node.inputs) input = Current(std::move(input));
    home_.push_back(std::move(node));
  }
  if (function_ == nullptr) return;
  for (auto& [output, tensor] : function_->returns) tensor = Current(tensor);
}

std::vector<Node*> NodeEditor::Ordered() {
  std::unordered_map<const Node*, int> waiting;
  std::unordered_multimap<const Node*, Node*> consumers;
  std::vector<Node*> order;
  for (Node& node : nodes_) {
    for (const std::string& input : node.inputs) {
      const Node* source = Find(input);
      if (source == nullptr || Is(*source, ops::kNextIteration)) continue;
      ++waiting[&node];
      consumers.emplace(source, &node);
    }
    if (waiting[&node] == 0) order.push_back(&node);
  }
  for (size_t i = 0; i < order.size(); ++i) {
    for (auto [edge, last] = consumers.equal_range(order[i]); edge != last; ++edge) {
      if (--waiting[edge->second] == 0) order.push_back(edge->second);
    }
  }
  for (Node& node : nodes_) {
    if (waiting[&node] > 0) order.push_back(&node);
  }
  return order;
}

Node* NodeEditor::Find(std::string_view input) {
  const auto found = by_name_.find(std::string(ParseInput(input).node));
  return found == by_name_.end() ? nullptr : found->second;
}

std::string NodeEditor::FirstOutput(const Node& node) const {
  const OpDef* op = FindOp(node.op);
  if (function_ == nullptr || op == nullptr || SignatureOf(*op).outputs.empty()) return node.name;
  return fmt::format("{}:{}:0", node.name, SignatureOf(*op).outputs[0].name);
}

std::string NodeEditor::Add(const std::string& name, std::string op, std::vector<std::string> inputs, AttrMap attrs) {
  std::string unique = names_.TakeLike(name);
  Node& node = nodes_.emplace_back(Node{unique, std::move(op), std::move(inputs), std::move(attrs)});
  by_name_.emplace(std::move(unique), &node);
  return FirstOutput(node);
}

std::string NodeEditor::AddConstant(const std::string& name, const Tensor& value, std::vector<std::string> controls) {
  return Add(name, "Const", std::move(controls), ConstantAttrs(value));
}

std::string NodeEditor::AddConstantBeside(std::string_view input, const std::string& name, const Tensor& value) {
  if (!has_loop_frames_) return AddConstant(name, value);
  return AddConstant(name, value, {'^' + std::string(ParseInput(input).node)});
}

void NodeEditor::Replace(Node& node, std::string op, std::vector<std::string> data_inputs, AttrMap attrs) {
  const std::string old_output = FirstOutput(node);
  for (std::string& control : ControlInputs(node)) data_inputs.push_back(std::move(control));
  node = {node.name, std::move(op), std::move(data_inputs), std::move(attrs), node.device};
  // A function's body names an output as its op does.
  if (std::string output = FirstOutput(node); output != old_output) {
    redirections_.erase(output);
    redirections_[old_output] = std::move(output);
  }
}

void NodeEditor::ReplaceWithConstant(Node& node, const Tensor& value) {
  Replace(node, "Const", {}, ConstantAttrs(value));
}

void NodeEditor::Redirect(std::string_view from, std::string to) {
  redirections_[ToString(TensorName::Parse(from))] = std::move(to);
}

std::string NodeEditor::Current(std::string input) const {
  // A graph with a cycle of identities would otherwise never end.
  for (size_t steps = 0; steps < redirections_.size(); ++steps) {
    const auto found = redirections_.find(function_ != nullptr ? input : ToString(TensorName::Parse(input)));
    if (found == redirections_.end()) break;
    input = found->second;
  }
  return input;
}

void EditEverywhere(Graph& graph, FunctionRef<void(NodeEditor&)> edit) {
  for (Function& function : graph.functions) {
    NodeEditor editor(function);
    edit(editor);
  }
  NodeEditor editor(graph);
  edit(editor);
}

}  // namespace tensorctl
