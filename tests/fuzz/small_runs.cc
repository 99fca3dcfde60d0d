#include "tests/fuzz/small_runs.h"

#include <atomic>
#include <cstdlib>
#include <new>

#include "lib/base/memory_limit.h"
#include "lib/ops/control/functional.h"

namespace {

constexpr size_t kLargestBuffer = 4 << 20;
constexpr int64_t kLongestLoop = 40;

std::atomic<bool> is_limited = false;

void* Allocate(size_t size) { return size > kLargestBuffer && is_limited ? nullptr : std::malloc(size); }

}  // namespace

// For containers, which the memory limit does not see. AddressSanitizer's own operators would also end the process
// where the product's throw.
void* operator new(size_t size) {
  if (void* memory = Allocate(size)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return Allocate(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void* operator new[](size_t size) { return operator new(size); }
void* operator new[](size_t size, const std::nothrow_t& /*tag*/) noexcept { return Allocate(size); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace tensorctl {

SmallRuns::SmallRuns() {
  SetMemoryLimit(kLargestBuffer);
  SetIterationLimit(kLongestLoop);
  is_limited = true;
}

SmallRuns::~SmallRuns() {
  is_limited = false;
  SetIterationLimit(0);
  SetMemoryLimit(0);
}

}  // namespace tensorctl
