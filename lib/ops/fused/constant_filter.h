#pragma once

#include "kernels/cpu/convolution.h"
#include "lib/ops/core/context.h"
#include "lib/ops/fused/epilogue.h"

namespace tensorctl {

// A constant input, whose packed forms all the session's plans share.
cpu::Filter ConstantFilter(const PrepareContext& c, int input);
// For the weights of a fused op, whose parameters tell their layout. Those may be null.
cpu::Filter ConstantFilter(const PrepareContext& c, int input, const FusedParameters* fused);

}  // namespace tensorctl
