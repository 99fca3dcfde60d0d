#include "kernels/cpu/simd/targets.h"

#include <sys/auxv.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <atomic>

#include "lib/base/error.h"

namespace tensorctl::cpu {
namespace {

enum Target { kAvx512, kAvx2, kNeon, kPlain, kNotChosen };
constexpr std::string_view kNames[] = {"avx512", "avx2", "neon", "plain"};

std::atomic<int> chosen = kNotChosen;

// These are the features that Highway compiles each target with.
bool CanRun(int target) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (target == kAvx2) return has_avx2;
  if (target == kAvx512)
    return has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw");
#elif defined(__aarch64__)
  // Highway also asks for AES, which a Raspberry Pi 4 lacks and no kernel uses.
  if (target == kNeon) return true;
#endif
  return target == kPlain;
}

#if defined(__x86_64__)
// Not every compiler's __builtin_cpu_supports knows it.
bool HasAvxVnni() {
  constexpr unsigned kAvxVnniBit = 1U << 4;
  unsigned registers[4] = {};
  return __get_cpuid_count(7, 1, &registers[0], &registers[1], &registers[2], &registers[3]) != 0 &&
         (registers[0] & kAvxVnniBit) != 0;
}
#endif

}  // namespace

std::vector<std::string> SimdTargets() {
  std::vector<std::string> names;
  for (int target = 0; target <= kPlain; ++target) {
    if (CanRun(target)) names.emplace_back(kNames[target]);
  }
  return names;
}

void UseSimdTarget(std::string_view name) {
  for (int target = 0; target <= kPlain; ++target) {
    if (!CanRun(target) || (!name.empty() && name != kNames[target])) continue;
    chosen = target;
    return;
  }
  if (std::ranges::count(kNames, name) == 0) Fail(ErrorKind::kUsage, "{} is not avx512, avx2, neon or plain", name);
  FailUnsupported("this machine cannot run kernels for {}", name);
}

int ChosenSimdTarget() {
  if (chosen == kNotChosen) UseSimdTarget("");
  return chosen;
}

bool HasByteDots() {
  const int target = ChosenSimdTarget();
#if defined(__x86_64__)
  if (target == kAvx512) return __builtin_cpu_supports("avx512vnni") != 0;
  if (target == kAvx2) {
    static const bool has_them = HasAvxVnni();  // A virtual machine takes microseconds to answer.
    return has_them;
  }
#elif defined(__aarch64__)
  if (target == kNeon) return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return target == kPlain;
}

bool HasBFloat16Dots() {
#if defined(__x86_64__)
  return ChosenSimdTarget() == kAvx512 && __builtin_cpu_supports("avx512bf16") != 0;
#elif defined(__aarch64__)
  return ChosenSimdTarget() == kNeon && (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
#else
  return false;
#endif
}

}  // namespace tensorctl::cpu
