#include <algorithm>

#include "lib/convert/evaluate.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"

namespace tensorctl {
namespace {

// The input that decides a Switch or an If; empty for any other node.
std::string ConditionOf(const Node& node) {
  const std::vector<std::string> inputs = DataInputs(node);
  if (node.op.ends_with("Switch") && inputs.size() == 2) return ToString(TensorName::Parse(inputs[1]));
  if ((node.op == "If" || node.op == "StatelessIf") && !inputs.empty()) return ToString(TensorName::Parse(inputs[0]));
  return "";
}

std::map<std::string, bool> ConstantConditions(Graph& graph) {
  const std::set<std::string> constant = ConstantNodes(graph);
  std::set<std::string> conditions;
  for (const Node& node : graph.nodes) {
    std::string condition = ConditionOf(node);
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
  explicit BranchRemover(Graph& graph) : editor_(graph) {}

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
      } else if (const auto condition = conditions.find(ConditionOf(*node)); condition != conditions.end()) {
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
    editor_.Replace(node, node.op == "Switch" ? "Identity" : "RefIdentity", {node.inputs[0]}, {{"T", TypeOf(node)}});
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

    const std::string index = node.name + ":1";
    if (live.size() > 1) {
      if (used_.contains(index))
        FailUnsupported("{}: removing some inputs of a Merge whose index is used is not supported", node.name);
      return node.attrs.Set("N", std::ssize(live));
    }
    if (used_.contains(index)) {
      const auto position = static_cast<int32_t>(std::ranges::find(inputs, live[0]) - inputs.begin());
      editor_.Redirect(index,
                       editor_.AddConstant(node.name + "/value_index", Tensor::Scalar(position), {'^' + node.name}));
    }
    editor_.Replace(node, "Identity", live, {{"T", TypeOf(node)}});
  }

  NodeEditor editor_;
  std::set<std::string> dead_;  // Nodes, and outputs of Switches.
  std::set<std::string> used_;
};

}  // namespace

void RemoveDeadBranches(Graph& graph) {
  constexpr int kDeepestNesting = 64;  // An inner condition is constant only once the outer branch is resolved.
  CallBudget budget(graph);
  for (int depth = 0; depth < kDeepestNesting; ++depth) {
    InlineCalls(graph, budget);
    const std::map<std::string, bool> conditions = ConstantConditions(graph);
    if (conditions.empty()) return;
    BranchRemover(graph).Resolve(conditions);
  }
}

}  // namespace tensorctl
