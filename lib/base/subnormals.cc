#include "lib/base/subnormals.h"

namespace tensorctl {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kFlushBits = 0x8040;  // MXCSR: flush to zero, and denormals are zero.
uint32_t ReadControl() { return __builtin_ia32_stmxcsr(); }
void WriteControl(uint32_t control) { __builtin_ia32_ldmxcsr(control); }
#elif defined(__aarch64__)
constexpr uint32_t kFlushBits = 1U << 24;  // FPCR.FZ
uint32_t ReadControl() {
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  return static_cast<uint32_t>(control);
}
void WriteControl(uint32_t control) { asm volatile("msr fpcr, %0" : : "r"(uint64_t{control})); }
#else
constexpr uint32_t kFlushBits = 0;
uint32_t ReadControl() { return 0; }
void WriteControl(uint32_t /*control*/) {}
#endif

}  // namespace

SubnormalMode::SubnormalMode(bool flush) : previous_(ReadControl()) {
  WriteControl(flush ? previous_ | kFlushBits : previous_ & ~kFlushBits);
}

SubnormalMode::~SubnormalMode() { WriteControl(previous_); }

bool SubnormalMode::IsFlushing() { return (ReadControl() & kFlushBits) != 0; }

}  // namespace tensorctl
