// A node's anchors are the nearest nodes before it, or itself, that have an effect or may not run. Whatever takes its
// place must wait for them. This describes the flow as it was when it was made.
#pragma once

#include <vector>

#include "lib/analysis/flow.h"

namespace tensorctl {

class Anchors {
 public:
  explicit Anchors(const Flow& flow);

  bool HasAny(int index) const { return !anchors_[index].empty(); }
  // Whether the node itself has no effect, and runs whenever its anchors have.
  bool IsReplaceable(int index) const { return is_replaceable_[index]; }
  // The anchors of all that the node reads and waits for.
  const std::vector<int>& Before(int index) const { return before_[index]; }

 private:
  std::vector<std::vector<int>> anchors_;
  std::vector<std::vector<int>> before_;
  std::vector<bool> is_replaceable_;
};

bool IsPassingAssertion(const Flow& flow, const FlowNode& node);

}  // namespace tensorctl
