#pragma once

#include <cstdint>

#include "lib/ops/core/op_def.h"

namespace tensorctl {

// Which of its `count` bodies an If or a Case runs.
int ChooseBranch(const OpDef& op, const Tensor& selector, int count);

// A loop that would take more steps ends in a resource error; 0 sets no limit. It is for fuzzing, since a changed
// loop seldom ends. Call it while no other thread is at work.
void SetIterationLimit(int64_t steps);

}  // namespace tensorctl
