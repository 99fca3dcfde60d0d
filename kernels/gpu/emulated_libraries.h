// What cuBLASLt and cuDNN compute, and what they insist on, as plain loops for the emulator.
#pragma once

#include "kernels/gpu/backend.h"

namespace tensorctl::gpu {

void RequireValid(const Gemm& gemm);
void RequireValid(const Convolution& convolution);

float Rounded(float value, Precision precision);

void Emulate(const Gemm& gemm, Precision rounding, const Operands& operands);
void Emulate(const Convolution& convolution, Precision rounding, const Operands& operands);

}  // namespace tensorctl::gpu
