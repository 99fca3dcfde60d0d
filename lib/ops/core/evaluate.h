// Calls an op's functions for one node, with what the traits promise around them.
#pragma once

#include <span>
#include <vector>

#include "lib/ops/core/context.h"

namespace tensorctl {

// Thrown by PrepareKernel when the op needs the value of an input that only a run can give.
struct ValueNotKnownYet {};

// Fills in state.outputs, of which only the number and the dtypes have to be set.
void Infer(NodeState& state);

// The CPU kernel for a node that has been inferred.
Kernel PrepareKernel(NodeState& state);

// Of a node that has been inferred. 0 for an op that does not count them, and where there is nothing to compute.
double CountFlops(NodeState& state);

// Runs a kernel on tensors that are not part of a plan.
std::vector<Tensor> RunKernel(const Kernel& kernel, std::vector<Tensor> inputs, std::span<const TensorInfo> outputs,
                              Resources* resources);

// Whether running the node twice on the same inputs might differ from running it once.
bool IsStateful(const NodeState& state);

}  // namespace tensorctl
