// The emulator's device memory: one address range, which is accessible only while a stream runs.
#pragma once

#include <functional>
#include <map>

#include "kernels/gpu/backend.h"
#include "lib/base/arena_layout.h"

namespace tensorctl::gpu {

inline constexpr std::byte kPoison{0xff};  // NaN, as float32 and as float16.

class EmulatedMemory {
 public:
  EmulatedMemory();

  // Poisoned, and between fences.
  Allocation Allocate(size_t bytes);
  // Fails if the work has written to a fence.
  void Run(const std::vector<std::function<void()>>& work);
  bool Holds(const void* address, size_t bytes);

 private:
  void Protect(int access);

  const size_t capacity_;
  std::byte* const base_;
  std::mutex mutex_;
  ArenaLayout layout_;
  std::map<const std::byte*, size_t> sizes_;
};

}  // namespace tensorctl::gpu
