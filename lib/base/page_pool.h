// A pool of host memory.
#pragma once

#include "lib/base/buffer_pool.h"
#include "lib/base/pages.h"

namespace tensorctl {

// Pages that go back to the system when they end. malloc would keep them, as a hole too small for their successor.
class PooledPages {
 public:
  explicit PooledPages(size_t bytes) : pages_(AllocatePages(bytes)), bytes_(bytes) {}
  PooledPages(const PooledPages&) = delete;
  ~PooledPages() { ReleaseMappedPages(pages_.get(), bytes_); }

  std::byte* get() const { return pages_.get(); }

 private:
  Pages pages_;
  size_t bytes_;
};

using PagePool = BufferPool<PooledPages>;

}  // namespace tensorctl
