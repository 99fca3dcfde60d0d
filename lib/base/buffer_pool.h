// Buffers that are lent for the span of a run or a call. There are never more of them than were once in use at the
// same time, whatever sizes are asked for. Threads may share a pool, which must outlive its leases.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace tensorctl {

template <class Memory>
class BufferPool {
 public:
  struct Buffer {
    Memory memory;
    size_t bytes = 0;
    size_t most_used = 0;  // Since the last Trim.
  };
  struct GiveBack {
    BufferPool* pool;

    void operator()(Buffer* buffer) const {
      const std::lock_guard lock(pool->mutex_);
      pool->idle_.emplace_back(buffer);
    }
  };
  using Lease = std::unique_ptr<Buffer, GiveBack>;

  // The smallest idle buffer that is large enough. Failing that, Memory(bytes, arguments...) replaces the largest.
  template <class... Arguments>
  Lease Take(size_t bytes, Arguments&... arguments) {
    std::unique_ptr<Buffer> buffer = TakeNearest(bytes);
    if (!buffer || buffer->bytes < bytes) {
      buffer.reset();
      buffer.reset(new Buffer{Memory(bytes, arguments...), bytes});
    }
    buffer->most_used = std::max(buffer->most_used, bytes);
    return Lease(buffer.release(), {this});
  }

  // Frees the idle buffers of which nobody has needed even half since the last call.
  void Trim() {
    const std::lock_guard lock(mutex_);
    std::erase_if(idle_, [](const auto& buffer) { return buffer->most_used < buffer->bytes / 2; });
    for (const auto& buffer : idle_) buffer->most_used = 0;
  }

  size_t idle_bytes() const {
    const std::lock_guard lock(mutex_);
    size_t bytes = 0;
    for (const auto& buffer : idle_) bytes += buffer->bytes;
    return bytes;
  }

 private:
  std::unique_ptr<Buffer> TakeNearest(size_t bytes) {
    const auto distance = [&](const std::unique_ptr<Buffer>& buffer) {
      return buffer->bytes >= bytes ? std::pair(0, buffer->bytes) : std::pair(1, bytes - buffer->bytes);
    };
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return nullptr;
    // Among equals, the last to come back is the likeliest to be in a cache.
    const auto nearest = std::ranges::min_element(idle_.rbegin(), idle_.rend(), {}, distance);
    std::unique_ptr<Buffer> buffer = std::move(*nearest);
    idle_.erase(nearest.base() - 1);
    return buffer;
  }

  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Buffer>> idle_;
};

}  // namespace tensorctl
