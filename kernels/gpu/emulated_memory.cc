#include "kernels/gpu/emulated_memory.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>

namespace tensorctl::gpu {
namespace {

constexpr size_t kFence = kAlignment;  // Bytes on each side of an allocation.

// Under `ulimit -v`, most of the addresses are left to the host.
size_t Capacity() {
  constexpr size_t kLargest = size_t{8} << 30;
  rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &limit);
  return std::min<size_t>(kLargest, limit.rlim_cur / 4);
}

bool IsIntact(const std::byte* fence) { return fence[0] == kPoison && std::memcmp(fence, fence + 1, kFence - 1) == 0; }

}  // namespace

EmulatedMemory::EmulatedMemory()
    : capacity_(Capacity()),
      base_(static_cast<std::byte*>(
          mmap(nullptr, capacity_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (base_ == MAP_FAILED) Fail(ErrorKind::kResource, "the emulator cannot reserve its memory");
}

Allocation EmulatedMemory::Allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  const size_t taken = (bytes + kAlignment - 1) / kAlignment * kAlignment + 2 * kFence;
  if (bytes > capacity_ || layout_.size() + taken > capacity_)
    FailOutOfMemory("emulated", bytes, capacity_ - layout_.size(), capacity_);
  const size_t offset = layout_.Take(taken);
  std::byte* start = base_ + offset + kFence;
  sizes_[start] = bytes;
  Protect(PROT_READ | PROT_WRITE);
  std::fill_n(base_ + offset, taken, kPoison);
  Protect(PROT_NONE);
  return {start, [this, offset, taken](std::byte* freed) {
            const std::lock_guard lock(mutex_);
            sizes_.erase(freed);
            layout_.Give(offset, taken);
          }};
}

void EmulatedMemory::Run(const std::vector<std::function<void()>>& work) {
  const std::lock_guard lock(mutex_);
  Protect(PROT_READ | PROT_WRITE);
  for (const auto& job : work) job();
  const bool is_sound = std::ranges::all_of(sizes_, [&](const auto& entry) {
    return IsIntact(entry.first - kFence) && IsIntact(entry.first + entry.second);
  });
  Protect(PROT_NONE);
  if (!is_sound) Fail(ErrorKind::kInternal, "a kernel wrote outside its memory");
}

bool EmulatedMemory::Holds(const void* address, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto* start = static_cast<const std::byte*>(address);
  const auto after = sizes_.upper_bound(start);
  return after != sizes_.begin() && start + bytes <= std::prev(after)->first + std::prev(after)->second;
}

void EmulatedMemory::Protect(int access) {
  if (mprotect(base_, layout_.size(), access) != 0) Fail(ErrorKind::kResource, "the emulator ran out of memory");
}

}  // namespace tensorctl::gpu
