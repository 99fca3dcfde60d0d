#include "tests/fuzz/small_runs.h"

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

#include "lib/base/memory_limit.h"
#include "lib/ops/control/functional.h"

namespace {

constexpr size_t kLargestBuffer = 4 << 20;
constexpr int64_t kLongestLoop = 40;

constexpr int64_t kBytesInAll = 256 << 20;
constexpr int64_t kBytesAfterRefusal = 16 << 20;  // For unwinding, and for the uses of the input that follow.

std::atomic<bool> is_limited = false;
std::atomic<int64_t> bytes_left = 0;

// What is freed is not given back, so this bounds the time too.
bool MayAllocate(size_t size) {
  if (!is_limited) return true;
  if (size > kLargestBuffer) return false;
  if ((bytes_left -= static_cast<int64_t>(size)) >= 0) return true;
  bytes_left = kBytesAfterRefusal;
  return false;
}

void* Allocate(size_t size) { return MayAllocate(size) ? std::malloc(size) : nullptr; }

}  // namespace

// For tensors and arenas. The linker's --wrap gives these names.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" int __real_posix_memalign(void** memory, size_t alignment, size_t size);
extern "C" int __wrap_posix_memalign(void** memory, size_t alignment, size_t size) {
  return MayAllocate(size) ? __real_posix_memalign(memory, alignment, size) : ENOMEM;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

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
  bytes_left = kBytesInAll;
  is_limited = true;
}

SmallRuns::~SmallRuns() {
  is_limited = false;
  SetIterationLimit(0);
  SetMemoryLimit(0);
}

}  // namespace tensorctl
