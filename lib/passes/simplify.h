// Rewrites that hold on any device.
#pragma once

#include "lib/analysis/flow.h"

namespace tensorctl {

// Uses what PropagateShapes found: nodes with known values become constants, branches that a constant
// predicate rules out go, and so do Identity nodes and control inputs that order nothing.
void Simplify(Flow& flow);

}  // namespace tensorctl
