#include "lib/base/memory_limit.h"

#include <unistd.h>

#include "lib/base/error.h"

namespace tensorctl {
namespace {

uint64_t chosen_limit = 0;

}  // namespace

void SetMemoryLimit(uint64_t bytes) { chosen_limit = bytes; }

void RequireMemory(uint64_t bytes) {
  static const auto installed = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (chosen_limit != 0 && bytes > chosen_limit)
    Fail(ErrorKind::kResource, "out of memory: {} bytes are needed, but --max-memory allows {}", bytes, chosen_limit);
  if (bytes > installed)
    Fail(ErrorKind::kResource, "out of memory: {} bytes are needed, but the machine has {}", bytes, installed);
}

}  // namespace tensorctl
