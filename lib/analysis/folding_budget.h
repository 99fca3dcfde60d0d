// Bounds what inference computes ahead of a run. Results can double at each node, so a small file could otherwise ask
// for any amount of memory.
#pragma once

#include <span>

#include "lib/ops/core/context.h"

namespace tensorctl {

enum class Folding {
  kSmall,  // Enough to work out shapes.
  kAll,    // Also weights, unless the result would be far larger than what it is computed from.
};

// With the text of its strings.
int64_t ContentBytes(const Tensor& tensor);

// For one flow.
class FoldingBudget {
 public:
  explicit FoldingBudget(Folding folding) : folding_(folding) {}

  // What the flow holds already, as a constant or an argument, may be transformed many times over.
  void Credit(int64_t bytes);
  // Whether to compute a node that has been inferred.
  bool Allows(const NodeState& state) const;
  // Whether the results may be kept.
  bool Spend(std::span<const Tensor> results);

 private:
  Folding folding_;
  double bytes_left_ = 1 << 26;
};

}  // namespace tensorctl
