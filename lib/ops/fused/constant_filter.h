#pragma once

#include "kernels/cpu/convolution.h"
#include "lib/ops/core/context.h"

namespace tensorctl {

// A constant input, whose packed forms all the session's plans share.
cpu::Filter ConstantFilter(const PrepareContext& c, int input);

}  // namespace tensorctl
