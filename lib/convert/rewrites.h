// The edits that convert makes to a graph as its file states it; through_flow.h leads to the passes. Each leaves a
// graph of stock TensorFlow ops, and may leave nodes that nothing uses for Prune to remove. `roots` are the tensors
// that have to stay, with their names.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "lib/convert/through_flow.h"
#include "lib/runtime/session.h"

namespace tensorctl {

using Warn = std::function<void(const std::string&)>;

// cut.cc

// The resource name of a node that holds a variable or a table; empty for any other.
std::string StateHeldBy(const Node& node);
// Puts a Placeholder in the place of a tensor, "node:k", and returns the Placeholder's tensor. That is the
// same one unless the node has other outputs in use.
std::string CutAt(Graph& graph, const std::string& tensor, const TensorInfo& info);
// Keeps what the roots need, with the functions that it calls. Signatures, init ops and assets follow.
void Prune(Model& model, std::span<const std::string> roots);
// The nodes that initialize or restore the state that the roots use.
std::vector<std::string> InitializersFor(const Model& model, std::span<const std::string> roots);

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
void Freeze(Model& model, const Model& source, Roots& roots, const SessionOptions& options, const Warn& warn);

struct TableEntries {
  std::string node;
  Tensor keys;
  Tensor values;
};
// By resource name, as they are before the first run. Those that cannot be filled are left out.
std::map<std::string, TableEntries> TablesOf(const Model& model);

// repair.cc

// Makes the ops that take a reference take a value where that is what they are given.
void RepairReferences(Graph& graph);
// Rewrites all that we tolerate and stock TensorFlow on a CPU does not.
void Repair(Model& model, const PassOptions& options);

}  // namespace tensorctl
