#include "kernels/cpu/scratch.h"

#include <vector>

#include "kernels/cpu/scratch_pool.h"
#include "lib/base/shape.h"

namespace tensorctl::cpu {
namespace {

// 4 MiB. More than that does not stay in a core's own cache, so it gains nothing from staying with one thread.
constexpr int64_t kMostOwnFloats = 1 << 20;

struct Buffer {
  Pages pages;
  int64_t floats = 0;
  PagePool::Lease lease;  // In place of `pages`, while a large Scratch lives.
};

thread_local std::vector<Buffer> buffers;  // One per depth of nesting.
thread_local size_t depth = 0;
thread_local int leases = 0;

}  // namespace

PagePool& ScratchPool() {
  static auto* const pool = new PagePool();  // Never destroyed: workers may outlast main.
  return *pool;
}

Scratch::Scratch(int64_t floats) {
  if (depth == buffers.size()) buffers.emplace_back();
  Buffer& buffer = buffers[depth];
  if (floats > kMostOwnFloats) {
    buffer.lease = ScratchPool().Take(MultiplyDims(floats, sizeof(float)));
    ++leases;
    data_ = reinterpret_cast<float*>(buffer.lease->memory.get());
  } else {
    if (buffer.floats < floats) {
      buffer = {};
      buffer = {AllocatePages(floats * sizeof(float)), floats};
    }
    data_ = reinterpret_cast<float*>(buffer.pages.get());
  }
  ++depth;
}

Scratch::~Scratch() {
  --depth;
  if (leases == 0 || !buffers[depth].lease) return;
  buffers[depth].lease.reset();
  --leases;
}

}  // namespace tensorctl::cpu
