#pragma once

namespace tensorctl::cpu {

// A line that another core holds has to be taken from it. On x86 the compiler's own prefetch only shares it, unless it
// may assume a newer processor. Older ones pass over this instruction.
inline void PrefetchForWriting(const float* address) {
#if defined(__x86_64__)
  asm("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace tensorctl::cpu
