// The instruction sets that the SIMD kernels are compiled for. The best one that the machine has is used.
//
// Highway has a dispatcher of its own, but loading its shared library calibrates a timer for about
// 4 ms (version 1.0.3), longer than a small model's whole run. So only its headers are used.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tensorctl::cpu {

// Those that this machine can run, best first: "avx512", "avx2", "neon", "plain".
std::vector<std::string> SimdTargets();

// Holds the kernels to one of them, or with "" frees them again. Weights that are packed already do not follow.
void UseSimdTarget(std::string_view name);

// Its place in the order above.
int ChosenSimdTarget();

// Whether it has instructions that add up four products of bytes: VNNI, or Arm's dot products. `plain` counts as
// having them, so that their layouts are tested on every machine.
bool HasByteDots();
// The same for two products of bfloat16, which `plain` lacks.
bool HasBFloat16Dots();

template <class Function>
Function* ForChosenTarget(std::type_identity_t<Function*> avx512, std::type_identity_t<Function*> avx2,
                          std::type_identity_t<Function*> neon, Function* plain) {
  Function* const versions[] = {avx512, avx2, neon, plain};
  Function* const chosen = versions[ChosenSimdTarget()];
  return chosen != nullptr ? chosen : plain;
}

}  // namespace tensorctl::cpu

// The version of a function in HWY_NAMESPACE that suits this machine.
#define TENSORCTL_DISPATCH(function)                                                               \
  ForChosenTarget(HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_NEON(function), \
                  HWY_CHOOSE_FALLBACK(function))
