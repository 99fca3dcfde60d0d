// Which tensors of a flow some others need for their values, and in which runs a node has a value at all.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/base/function_ref.h"

namespace tensorctl::exporter {

// "This predicate has this value."
using BranchFact = std::pair<Port, bool>;

// Where Switch and Merge nodes are.
class Branching {
 public:
  explicit Branching(const Flow& flow);

  // All of these hold whenever the port has a value.
  std::set<BranchFact> FactsOf(Port port) const;
  // Of a Merge that joins the two arms of one branch: what holds when its input 0 has the value.
  std::optional<BranchFact> ChoiceOf(int merge) const { return choices_[merge]; }

 private:
  const Flow& flow_;
  std::vector<std::set<BranchFact>> facts_;
  std::vector<std::optional<BranchFact>> choices_;
};

// It does not look behind a port whose value is known, or that `is_given`. Of a loop it includes the outputs of all
// variables that the wanted ones depend on.
std::set<Port> DemandOf(const Flow& flow, const Branching& branching, std::span<const Port> roots,
                        FunctionRef<bool(Port)> is_given);

}  // namespace tensorctl::exporter
