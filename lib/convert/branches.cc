#include <algorithm>

#include "lib/convert/evaluate.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"

namespace tensorctl {
namespace {

using Tensors = std::set<std::string>;  // Each as "node:k".

// The input that decides a Switch or an If; empty for any other node, and for a Switch whose outputs have to stay.
std::string ConditionOf(const Node& node, const Tensors& roots) {
  const std::vector<std::string> inputs = DataInputs(node);
  if (node.op.ends_with("Switch") && inputs.size() == 2 && !roots.contains(node.name + ":0") &&
      !roots.contains(node.name + ":1"))
    return ToString(TensorName::Parse(inputs[1]));
  if ((node.op == "If" || node.op == "StatelessIf") && !inputs.empty()) return ToString(TensorName::Parse(inputs[0]));
  return "";
}

std::map<std::string, bool> ConstantConditions(Graph& graph, const Tensors& roots) {
  const std::set<std::string> constant = ConstantNodes(graph);
  std::set<std::string> conditions;
  for (const Node& node : graph.nodes) {
    std::string condition = ConditionOf(node, roots);
    if (constant.contains(std::string(ParseInput(condition).node))) conditions.insert(std::move(condition));
  }
  const SessionOptions options{.outputs = {conditions.begin(), conditions.end()}};
  const std::vector<Evaluated> results = EvaluateEach({.graph = graph}, options);
  std::map<std::string, bool> values;
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& value = results[i].value;
    if (value && value.dtype() == DType::kBool && value.rank() == 0) values[options.outputs[i]] = value.scalar<bool>();
  }
  return values;
}

class BranchRemover {
 public:
  BranchRemover(Graph& graph, const Tensors& roots) : editor_(graph), roots_(roots), used_(roots) {}

  void Resolve(const std::map<std::string, bool>& conditions) {
    const std::vector<Node*> order = editor_.Ordered();
    for (const Node* node : order) {
      for (const std::string& input : node->inputs) used_.insert(ToString(TensorName::Parse(input)));
    }
    for (Node* node : order) {
      if (node->op.ends_with("Merge")) {
        ResolveMerge(*node);
      } else if (std::ranges::any_of(node->inputs, [&](const std::string& input) { return IsDead(input); })) {
        Kill(*node);
      } else if (const auto condition = conditions.find(ConditionOf(*node, roots_)); condition != conditions.end()) {
        if (node->op.ends_with("Switch")) ResolveSwitch(*node, condition->second);
        if (node->op.ends_with("If")) ResolveIf(*node, condition->second);
      }
    }
  }

 private:
  bool IsDead(const std::string& input) const {
    const TensorName name = TensorName::Parse(input);
    return dead_.contains(std::string(name.node)) || dead_.contains(ToString(name));
  }

  void Kill(Node& node) {
    dead_.insert(node.name);
    editor_.Remove(node);
  }

  void ResolveSwitch(Node& node, bool condition) {
    dead_.insert(ToString(TensorName{node.name, condition ? 0 : 1}));
    if (condition) editor_.Redirect(node.name + ":1", node.name);
    HandOn(node, node.inputs[0]);
  }

  void ResolveIf(Node& node, bool condition) {
    std::vector<std::string> inputs = DataInputs(node);
    inputs.erase(inputs.begin());
    editor_.Replace(node, "StatefulPartitionedCall", inputs,
                    {{"Tin", Attr::ListOf(node.attrs.Types("Tin"))},
                     {"Tout", Attr::ListOf(node.attrs.Types("Tout"))},
                     {"f", node.attrs.Function(condition ? "then_branch" : "else_branch")}});
  }

  void ResolveMerge(Node& node) {
    const std::vector<std::string> inputs = DataInputs(node);
    std::erase_if(node.inputs, [&](const std::string& input) { return IsDead(input); });
    const std::vector<std::string> live = DataInputs(node);
    if (live.size() == inputs.size()) return;
    const auto loops_back = [&](const std::string& input) {
      const Node* source = editor_.Find(input);
      return source != nullptr && source->op.ends_with("NextIteration");
    };
    if (std::ranges::all_of(live, loops_back)) return Kill(node);

    if (!used_.contains(node.name + ":1"))
      return live.size() > 1 ? node.attrs.Set("N", std::ssize(live)) : HandOn(node, live[0]);
    if (live.size() > 1 || node.op == "RefMerge")
      FailUnsupported("{}: removing some inputs of a {} whose index is used is not supported", node.name, node.op);
    const auto position = static_cast<int32_t>(std::ranges::find(inputs, live[0]) - inputs.begin());
    const std::string index = editor_.AddConstantBeside(live[0], node.name + "/value_index", Tensor::Scalar(position));
    editor_.Replace(node, "IdentityN", {live[0], index}, {{"T", AttrList{TypeOf(node), DType::kInt32}}});
  }

  void HandOn(Node& node, const std::string& input) {
    editor_.Replace(node, GivesReference(node) ? "RefIdentity" : "Identity", {input}, {{"T", TypeOf(node)}});
  }

  NodeEditor editor_;
  const Tensors& roots_;
  Tensors used_;
  std::set<std::string> dead_;  // Nodes, and outputs of Switches.
};

}  // namespace

void RemoveDeadBranches(Graph& graph, std::span<const std::string> roots) {
  constexpr int kDeepestNesting = 64;  // An inner condition is constant only once the outer branch is resolved.
  Tensors tensors;
  for (const std::string& root : roots) tensors.insert(ToString(TensorName::Parse(root)));
  CallBudget budget(graph);
  for (int depth = 0; depth < kDeepestNesting; ++depth) {
    InlineCalls(graph, budget);
    const std::map<std::string, bool> conditions = ConstantConditions(graph, tensors);
    if (conditions.empty()) return;
    BranchRemover(graph, tensors).Resolve(conditions);
  }
}

}  // namespace tensorctl
