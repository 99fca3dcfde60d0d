// The instruction sets that the SIMD kernels are compiled for. The best one that the machine has is used.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensorctl::cpu {

// Those that this machine can run, best first: "AVX3" (AVX-512), "AVX2", "NEON", and a plain one.
std::vector<std::string> SimdTargets();

// Holds the kernels to one of them, or with "" frees them again. Weights that are packed already do not follow.
void UseSimdTarget(std::string_view name);

}  // namespace tensorctl::cpu
