#include "lib/analysis/real_outputs.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/handles.h"
#include "lib/ops/unsupported.h"

namespace tensorctl {
namespace {

// Scopes that TensorFlow's own library code opens, to which it adds "_1" and so on.
constexpr std::string_view kHousekeepingScopes[] = {"gradients",
                                                    "gradient_tape",
                                                    "save",
                                                    "Initializer",
                                                    "assert_broadcastable",
                                                    "report_uninitialized_variables",
                                                    "report_uninitialized_resources"};

// These have results that are not outputs, although what is computed from them may be.
bool IsEffect(const Node& node) {
  return Is(node, OpRole::kAssign, ops::kNoOp, ops::kAssert, ops::kPrintV2, ops::kAssignAdd, ops::kAssignSub,
            ops::kAssignAddVariableOp, ops::kAssignSubVariableOp);
}

// Unused branches and loop variables, which TensorFlow 1's control flow leaves lying about.
bool IsLeftover(const Node& node) {
  return Is(node, OpRole::kSwitch, ops::kEnter, ops::kExit, ops::kNextIteration, ops::kLoopCond);
}

bool ServesTraining(const Node& node) {
  if (Is(node, OpRole::kRestore, OpRole::kFillTable, ops::kIsVariableInitialized, ops::kVarIsInitializedOp) ||
      IsUnsupportedOpFor(OpPurpose::kHousekeeping, node.op))
    return true;
  std::vector<std::string_view> scopes = SplitText(node.name, '/');
  if (!scopes.empty()) scopes.pop_back();
  return std::ranges::any_of(scopes, [](std::string_view scope) {
    return std::ranges::count(kHousekeepingScopes, scope.substr(0, scope.find_last_not_of("_0123456789") + 1)) > 0;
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
    if (!IsEffect(graph.nodes[node])) pending.insert(pending.end(), consumers[node].begin(), consumers[node].end());
  }
  return marked;
}

// Whether the node only holds a value, or hands on one that is held or left over.
bool ComputesNothing(const Node& node, const NodeIndex& index) {
  const bool passes = Is(node, ops::kIdentity, ops::kReadVariableOp) && !node.inputs.empty();
  const Node* source = passes ? index.Find(node.inputs[0]) : &node;
  if (source == nullptr) return false;
  if (passes && Is(*source, OpRole::kPlaceholder, ops::kExit, ops::kConst)) {
    return Is(*source, ops::kConst) && node.name.ends_with("/read");
  }
  const bool has_data = !source->inputs.empty() && !source->inputs[0].starts_with('^');
  const OpDef* op = OpOf(*source);
  return IsLeftover(*source) || (!has_data && (op == nullptr || !op->has(kRandom)));
}

int CountResults(const Node& node) {
  const OpDef* op = OpOf(node);
  if (op == nullptr || op->Is(ops::kFusedBatchNormV3) || op->Is(OpRole::kMerge)) return 1;  // The rest is bookkeeping.
  try {
    constexpr int kMost = 1024;
    return std::clamp(CountArgs(SignatureOf(*op).outputs, node.attrs), 0, kMost);
  } catch (const Error&) {
    return 1;  // Whoever checks the node will say what is wrong with it.
  }
}

}  // namespace

bool IsHousekeeping(const Node& node) { return IsEffect(node) || ServesTraining(node); }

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
  const std::vector<bool> is_fed = Downstream(graph, consumers, [](const Node& node) {
    return Is(node, OpRole::kPlaceholder, ops::kPlaceholderWithDefault) && !ServesTraining(node);
  });

  std::vector<std::string> outputs;
  std::vector<std::string> last_resort;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (trains[i] || is_awaited[i] || IsEffect(node)) continue;
    // A prediction may feed a summary, and a loss its gradient. An initial value or a learning rate is no output.
    if (!std::ranges::all_of(consumers[i], [&](int user) { return is_fed[i] && trains[user]; })) continue;
    auto& list = ComputesNothing(node, index) ? last_resort : outputs;
    for (int k = 0, count = CountResults(node); k < count; ++k) list.push_back(ToString(TensorName{node.name, k}));
  }
  return outputs.empty() ? last_resort : outputs;
}

}  // namespace tensorctl
