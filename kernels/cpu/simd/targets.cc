#include "kernels/cpu/simd/targets.h"

#include <hwy/targets.h>

#include "lib/base/error.h"

namespace tensorctl::cpu {
namespace {

const std::vector<int64_t>& RunnableTargets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string> SimdTargets() {
  std::vector<std::string> names;
  for (int64_t target : RunnableTargets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

void UseSimdTarget(std::string_view name) {
  if (name.empty()) return hwy::SetSupportedTargetsForTest(0);
  for (int64_t target : RunnableTargets()) {
    if (name == hwy::TargetName(target)) return hwy::SetSupportedTargetsForTest(target);
  }
  FailUnsupported("this machine cannot run kernels for {}", name);
}

}  // namespace tensorctl::cpu
