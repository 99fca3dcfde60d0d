// Rewrites into our own ops, which do the work of several of TensorFlow's in one pass over memory.
#pragma once

#include "lib/analysis/flow.h"

namespace tensorctl {

// For a flow whose shapes are propagated and which has been simplified.
void Fuse(Flow& flow);
// After that: the ops that only the CPU has.
void FuseForCpu(Flow& flow);

// Only gives elementwise ops the form that a GPU runs them in, and fuses nothing.
void LowerElementwise(Flow& flow);
bool BecomesFloatFunction(std::string_view op);  // For float32, at least with some inputs.

}  // namespace tensorctl
