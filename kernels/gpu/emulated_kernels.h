// Runs one of our kernels on the host.
#pragma once

#include "kernels/gpu/kernels.h"

namespace tensorctl::gpu {

// Fails for what a card would not launch.
void RequireValid(const Launch& launch);

// Indexes and a team's members are visited last to first, and shared memory starts as NaN.
void Emulate(const Launch& launch);

}  // namespace tensorctl::gpu
