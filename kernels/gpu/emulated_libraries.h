// What cuBLASLt and cuDNN compute, and what they insist on, as plain loops for the emulator.
#pragma once

#include "kernels/gpu/backend.h"

namespace tensorctl::gpu {

void RequireValid(const Gemm& gemm);
void RequireValid(const Convolution& convolution);

void Emulate(const Gemm& gemm, const Operands& operands);
void Emulate(const Convolution& convolution, const Operands& operands);

}  // namespace tensorctl::gpu
