// Which variables and tables a flow uses, and which of its nodes change them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/analysis/flow.h"

namespace tensorctl {

struct StateUse {
  const FlowNode* holder = nullptr;  // Its node in the flow or in one of its bodies.
  // The top-level nodes that change it, themselves or in a body, in the flow's order.
  std::vector<int> writers;
  bool escapes = false;        // Its handle goes where we cannot follow, so anything may change it.
  bool changes_shape = false;  // An assignment may give it another shape.

  bool may_change() const { return escapes || !writers.empty(); }
};

// Otherwise it is a table.
inline bool IsVariable(const FlowNode& holder) { return holder.Is(OpRole::kVariable); }

// By ResourceName. The flow must outlive the result.
std::map<std::string, StateUse> FindStateUses(const Flow& flow);

}  // namespace tensorctl
