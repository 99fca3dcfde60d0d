// Finds the node at which a run's numbers stop being finite.
#pragma once

#include "lib/analysis/flow.h"
#include "lib/ops/core/context.h"

namespace tensorctl {

class NonFiniteResult : public Error {
 public:
  NonFiniteResult(std::string_view message, const std::vector<std::string>& details)
      : Error(ErrorKind::kBadInput, message, details) {}
};

// Calls the node's kernel, and throws that if `outputs` then hold a NaN, or an infinity that the node made.
void RunChecked(const Kernel& kernel, RunContext& context, const Flow& flow, int node, const Tensor* outputs);

}  // namespace tensorctl
