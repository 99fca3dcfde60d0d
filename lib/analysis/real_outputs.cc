#include "lib/analysis/real_outputs.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

constexpr std::string_view kHousekeepingOpPrefixes[] = {"Save",
                                                        "Restore",
                                                        "MergeV2Checkpoints",
                                                        "ShardedFile",
                                                        "Apply",
                                                        "SparseApply",
                                                        "ResourceApply",
                                                        "ResourceSparseApply",
                                                        "InitializeTable",
                                                        "LookupTableImport",
                                                        "IsVariableInitialized",
                                                        "VarIsInitializedOp",
                                                        "QueueEnqueue",
                                                        "QueueClose",
                                                        "QueueSize",
                                                        "MakeIterator",
                                                        "IteratorToStringHandle"};
// Scopes that TensorFlow's own library code opens, to which it adds "_1" and so on.
constexpr std::string_view kHousekeepingScopes[] = {"gradients",
                                                    "gradient_tape",
                                                    "save",
                                                    "Initializer",
                                                    "assert_broadcastable",
                                                    "report_uninitialized_variables",
                                                    "report_uninitialized_resources"};
// These have results that are not outputs, although what is computed from them may be.
constexpr std::string_view kEffectOps[] = {"NoOp",
                                           "Assert",
                                           "PrintV2",
                                           "Assign",
                                           "AssignVariableOp",
                                           "AssignAdd",
                                           "AssignSub",
                                           "AssignAddVariableOp",
                                           "AssignSubVariableOp"};
constexpr std::string_view kPassingOps[] = {"Identity", "ReadVariableOp"};
// Unused branches and loop variables, which TensorFlow 1's control flow leaves lying about.
constexpr std::string_view kLeftoverOps[] = {"Switch", "RefSwitch", "Enter", "Exit", "NextIteration", "LoopCond"};

bool Among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool ServesTraining(const Node& node) {
  if (node.op.find("Summary") != std::string::npos) return true;
  if (std::ranges::any_of(kHousekeepingOpPrefixes, [&](std::string_view op) { return node.op.starts_with(op); }))
    return true;
  std::vector<std::string_view> scopes = SplitText(node.name, '/');
  if (!scopes.empty()) scopes.pop_back();
  return std::ranges::any_of(scopes, [](std::string_view scope) {
    return Among(kHousekeepingScopes, scope.substr(0, scope.find_last_not_of("_0123456789") + 1));
  });
}

using Consumers = std::vector<std::vector<int>>;

// The nodes that pass the test, and all that use their results.
std::vector<bool> Downstream(const Graph& graph, const Consumers& consumers, bool (*test)(const Node&)) {
  std::vector<bool> marked(graph.nodes.size());
  std::vector<int> pending;
  for (size_t i = 0; i < marked.size(); ++i) {
    if (test(graph.nodes[i])) pending.push_back(static_cast<int>(i));
  }
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    if (marked[node]) continue;
    marked[node] = true;
    // A variable's readers do not use its initial value's node, and an Assign's result stands for the variable.
    if (!Among(kEffectOps, graph.nodes[node].op))
      pending.insert(pending.end(), consumers[node].begin(), consumers[node].end());
  }
  return marked;
}

// Whether the node only holds a value, or hands on one that is held or left over.
bool ComputesNothing(const Node& node, const NodeIndex& index) {
  const bool passes = Among(kPassingOps, node.op) && !node.inputs.empty();
  const Node* source = passes ? index.Find(node.inputs[0]) : &node;
  if (source == nullptr) return false;
  if (passes && (IsPlaceholder(*source) || source->op == "Exit" || source->op == "Const")) {
    return source->op == "Const" && node.name.ends_with("/read");
  }
  const bool has_data = !source->inputs.empty() && !source->inputs[0].starts_with('^');
  return Among(kLeftoverOps, source->op) || (!has_data && !source->op.starts_with("Random"));
}

int CountResults(const Node& node) {
  const OpDef* op = FindOp(node.op);
  if (op == nullptr || node.op.starts_with("FusedBatchNorm") || node.op == "Merge")
    return 1;  // The rest is bookkeeping.
  try {
    constexpr int kMost = 1024;
    return std::clamp(CountArgs(SignatureOf(*op).outputs, node.attrs), 0, kMost);
  } catch (const Error&) {
    return 1;  // Whoever checks the node will say what is wrong with it.
  }
}

}  // namespace

bool IsHousekeeping(const Node& node) { return Among(kEffectOps, node.op) || ServesTraining(node); }

std::vector<std::string> RealOutputs(const Graph& graph, const NodeIndex& index) {
  Consumers consumers(graph.nodes.size());
  std::vector<bool> is_awaited(graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& input : graph.nodes[i].inputs) {
      const int source = index.IndexOf(input);
      if (source < 0) continue;
      if (!input.starts_with('^')) consumers[source].push_back(static_cast<int>(i));
      if (input.starts_with('^') && !IsHousekeeping(graph.nodes[i])) is_awaited[source] = true;
    }
  }
  const std::vector<bool> trains = Downstream(graph, consumers, ServesTraining);
  const std::vector<bool> is_fed = Downstream(
      graph, consumers, [](const Node& node) { return node.op.starts_with("Placeholder") && !ServesTraining(node); });

  std::vector<std::string> outputs;
  std::vector<std::string> last_resort;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (trains[i] || is_awaited[i] || Among(kEffectOps, node.op)) continue;
    // A prediction may feed a summary, and a loss its gradient. An initial value or a learning rate is no output.
    if (!std::ranges::all_of(consumers[i], [&](int user) { return is_fed[i] && trains[user]; })) continue;
    auto& list = ComputesNothing(node, index) ? last_resort : outputs;
    for (int k = 0, count = CountResults(node); k < count; ++k) list.push_back(ToString(TensorName{node.name, k}));
  }
  return outputs.empty() ? last_resort : outputs;
}

}  // namespace tensorctl
