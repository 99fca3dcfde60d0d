// When each node of a flow with bare Switch and Merge nodes is alive.
#pragma once

#include <vector>

#include "lib/analysis/flow.h"

namespace tensorctl {

// By node. Nodes with the same number are alive in the same runs.
std::vector<int> NumberConditions(const Flow& flow);

}  // namespace tensorctl
