// The rewrites that convert applies to a model. Each leaves a graph of stock TensorFlow ops, and may leave
// nodes that nothing uses for Prune to remove. `roots` are the tensors that have to stay, with their names.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "lib/analysis/call_budget.h"
#include "lib/runtime/session.h"

namespace tensorctl {

using Warn = std::function<void(const std::string&)>;

// cut.cc

bool FillsTable(const Node& node);
// Puts a Placeholder in the place of a tensor, "node:k", and returns the Placeholder's tensor. That is the
// same one unless the node has other outputs in use.
std::string CutAt(Graph& graph, const std::string& tensor, const TensorInfo& info);
// Keeps what the roots need, with the functions that it calls. Signatures, init ops and assets follow.
void Prune(Model& model, std::span<const std::string> roots);
// The roots, and the nodes that initialize or restore the state that they use.
std::vector<std::string> WithInitializers(const Model& model, std::vector<std::string> roots);

// rename.cc

struct ScopeRename {
  std::string from;
  std::string to;

  // Takes a node's, tensor's or checkpoint key's name, or a control input.
  std::string Apply(std::string_view name) const;
};
void RenameScope(Model& model, const ScopeRename& rename);

// freeze.cc

// Prunes to the roots and gives the state that they use the values that it has in `source`, which has the
// checkpoint and the initializers. Variables that are only read become constants; tables and other variables get an
// init op. An optional root whose state has no value is dropped.
void Freeze(Model& model, const Model& source, std::span<const std::string> roots,
            std::vector<std::string> optional_roots, const SessionOptions& options, const Warn& warn);

// read_only.cc

// Makes constants of those variables, given by resource name, that the graph only reads. Returns the others.
std::set<std::string> ReplaceReadOnlyVariables(Graph& graph, const std::map<std::string, Tensor>& values);
// The resource name of a node that holds a variable or a table; empty for any other.
std::string StateHeldBy(const Node& node);

// branches.cc

// Inlines top-level calls, and resolves each Switch and If whose condition is constant.
void RemoveDeadBranches(Graph& graph, std::span<const std::string> roots);

// inline_calls.cc

void InlineCalls(Graph& graph, CallBudget& budget);

// optimize.cc

// Whether its results follow from its inputs alone, and it takes no part in control flow.
bool IsPure(const Node& node);
// The names of the top-level nodes that are pure and depend only on such nodes.
std::set<std::string> ConstantNodes(Graph& graph);
// Folds constants and batch norm, bypasses identities and merges duplicates.
void Optimize(Model& model, std::span<const std::string> roots);

// repair.cc

// Makes the ops that take a reference take a value where that is what they are given.
void RepairReferences(Graph& graph);
// Rewrites all that we tolerate and stock TensorFlow on a CPU does not.
void Repair(Graph& graph);

}  // namespace tensorctl
