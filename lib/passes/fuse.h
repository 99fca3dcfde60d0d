// Rewrites into our own ops, which do the work of several of TensorFlow's in one pass over memory.
#pragma once

#include "lib/analysis/flow.h"

namespace tensorctl {

// For a flow whose shapes are propagated and which has been simplified.
void FuseForCpu(Flow& flow);

}  // namespace tensorctl
