#include "lib/base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "lib/base/error.h"
#include "lib/base/memory_limit.h"

namespace tensorctl {

Pages AllocatePages(size_t bytes) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kHugePage = 2 << 20;
  const size_t alignment = bytes >= kHugePage / 2 ? kHugePage : kCacheLine;
  if (alignment == kHugePage) bytes = std::max(bytes, kHugePage);
  RequireMemory(bytes);
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes + kCacheLine) != 0) {
    Fail(ErrorKind::kResource, "out of memory: {} more bytes were needed", bytes);
  }
  if (alignment == kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return Pages(static_cast<std::byte*>(memory));
}

void ReleaseMappedPages(const void* data, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t skipped = -reinterpret_cast<uintptr_t>(data) % page;
  if (bytes < skipped + page) return;
  madvise(static_cast<char*>(const_cast<void*>(data)) + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
}

}  // namespace tensorctl
