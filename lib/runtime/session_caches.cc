#include "lib/runtime/session_caches.h"

#include "kernels/cpu/scratch_pool.h"

namespace tensorctl {

bool SessionCaches::CountRun() {
  // Faulting a buffer in again costs about one run that uses it, so freeing one too soon costs at most a 64th.
  constexpr uint32_t kRunsPerTrim = 64;
  if ((runs_.fetch_add(1, std::memory_order_relaxed) + 1) % kRunsPerTrim != 0) return false;
  arenas.Trim();
  workspaces.Trim();
  derived_.Trim();
  cpu::ScratchPool().Trim();
  return true;
}

CacheStatistics SessionCaches::Statistics() const {
  return {.plans_made = plans.plans_made(),
          .bodies_compiled = bodies.bodies_compiled(),
          .plan_bytes = plans.bytes(),
          .arena_bytes = arenas.idle_bytes() + workspaces.idle_bytes(),
          .derived_constants = derived_.size()};
}

}  // namespace tensorctl
