#include "lib/base/memory_limit.h"

#include <unistd.h>

#include <algorithm>

#include "lib/base/error.h"

namespace tensorctl {
namespace {

uint64_t chosen_limit = 0;

uint64_t InstalledMemory() {
  static const auto installed = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return installed;
}

}  // namespace

void SetMemoryLimit(uint64_t bytes) { chosen_limit = bytes; }

uint64_t MemoryLimit() { return chosen_limit != 0 ? std::min(chosen_limit, InstalledMemory()) : InstalledMemory(); }

void RequireMemory(uint64_t bytes) {
  const uint64_t installed = InstalledMemory();
  if (chosen_limit != 0 && bytes > chosen_limit)
    Fail(ErrorKind::kResource, "out of memory: {} bytes are needed, but --max-memory allows {}", bytes, chosen_limit);
  if (bytes > installed)
    Fail(ErrorKind::kResource, "out of memory: {} bytes are needed, but the machine has {}", bytes, installed);
}

}  // namespace tensorctl
