// What all the flows of one graph share while they are being built. The graph must outlive it.
#pragma once

#include <map>
#include <set>
#include <string_view>
#include <unordered_map>

#include "lib/analysis/call_budget.h"
#include "lib/analysis/flow.h"

namespace tensorctl {

class FunctionLibrary {
 public:
  using NameIndex = std::unordered_map<std::string_view, int>;  // -1 for a name that several nodes have.

  FunctionLibrary(const Graph& graph, Inlining inlining);

  const Graph& graph() const { return graph_; }
  CallBudget& budget() { return budget_; }
  bool is_for_writing() const { return inlining_ != Inlining::kAll; }
  bool has_switches() const { return has_switches_; }  // Among the nodes that have been indexed.

  const NameIndex& IndexOf(const std::vector<Node>& nodes);
  bool Has(std::string_view name) const { return functions_.contains(name); }
  const Function& FunctionNamed(std::string_view name) const;

  // The positions of the calls that lead to a tensor inside a function, from the outermost on. From now on they are
  // inlined.
  std::vector<int> OpenCallsTo(std::string_view path);
  // Whether the node is a call that is to be replaced by its function's nodes.
  bool IsInlined(const Node& node);
  // Whether even those that nothing needs go into its flow, as further targets.
  bool KeepsAllNodes(const Function& function) const;

 private:
  const Function* CalleeOf(const Node& node) const;
  bool CanInline(std::string_view name, int depth);

  const Graph& graph_;
  const Inlining inlining_;
  CallBudget budget_;
  std::unordered_map<std::string_view, const Function*> functions_;
  std::unordered_map<std::string_view, bool> can_inline_;
  std::map<const std::vector<Node>*, NameIndex> indexes_;
  std::set<const Node*> opened_;
  bool has_switches_ = false;
};

}  // namespace tensorctl
