#include "kernels/gpu/emulated_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace tensorctl::gpu {
namespace {

constexpr size_t kCapacity = size_t{8} << 30;
constexpr size_t kFence = kAlignment;  // Bytes on each side of an allocation.

bool IsIntact(const std::byte* fence) { return fence[0] == kPoison && std::memcmp(fence, fence + 1, kFence - 1) == 0; }

}  // namespace

EmulatedMemory::EmulatedMemory()
    : base_(static_cast<std::byte*>(
          mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (base_ == MAP_FAILED) Fail(ErrorKind::kResource, "the emulator cannot reserve its memory");
}

Allocation EmulatedMemory::Allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  const size_t taken = (bytes + kAlignment - 1) / kAlignment * kAlignment + 2 * kFence;
  if (bytes > kCapacity || layout_.size() + taken > kCapacity)
    FailOutOfMemory("emulated", bytes, kCapacity - layout_.size(), kCapacity);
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
