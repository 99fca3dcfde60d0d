// Large buffers that last: a run's arena, packed weights.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

namespace tensorctl {

struct FreePages {
  void operator()(std::byte* memory) const { std::free(memory); }
};
using Pages = std::unique_ptr<std::byte[], FreePages>;

// Uninitialized, aligned for any vector, and on huge pages where it is large enough, which saves
// page faults on first use and TLB misses afterwards.
Pages AllocatePages(size_t bytes);

// Lets the system take back the pages of a mapped file that lie within the range. Reading them again is still safe.
void ReleaseMappedPages(const void* data, size_t bytes);

}  // namespace tensorctl
