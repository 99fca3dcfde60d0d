#pragma once

#include "lib/analysis/flow.h"

namespace tensorctl {

// Whether the node is a batch norm that takes its statistics from the batch. Keras's layer norm is spelt as one too, on
// a batch of 1 whose channels are the rows, and does not count.
bool NormalizesOverBatch(const Flow& flow, const FlowNode& node);

}  // namespace tensorctl
