// The special functions that have float32 SIMD versions.
#pragma once

#include <cstdint>

#include "kernels/cpu/special_functions.h"

namespace tensorctl::cpu {

// Gives NaN for a function that it lacks, and wherever its formula would lose digits, for the caller to mend.
void EvaluateWhereAccurate(SpecialFunction function, const float* in, float* out, int64_t count);

}  // namespace tensorctl::cpu
