// What a session keeps from one run to the next only to be fast. Threads may share it.
#pragma once

#include <atomic>

#include "kernels/gpu/backend.h"
#include "lib/base/page_pool.h"
#include "lib/runtime/body_cache.h"
#include "lib/runtime/plan_cache.h"

namespace tensorctl {

// The memory in which a segment runs, and the stream on which it does.
struct Workspace {
  Workspace(size_t arena_bytes, gpu::Backend& backend)
      : arena(backend.Allocate(arena_bytes)), stream(backend.BorrowStream()) {}

  gpu::Allocation arena;
  std::shared_ptr<gpu::Stream> stream;
  gpu::Allocation pinned;  // Whoever needs more replaces it.
  size_t pinned_bytes = 0;
};

class SessionCaches {
 public:
  explicit SessionCaches(DerivedConstants& derived) : plans(frame_bytes, derived), derived_(derived) {}

  // Now and then, frees what recent runs have not needed, and then says so.
  bool CountRun();
  CacheStatistics Statistics() const;

  std::atomic<size_t> frame_bytes = 0;  // Of all executors' frames.
  PagePool arenas;
  BufferPool<Workspace> workspaces;
  BodyCache bodies;
  PlanCache plans;

 private:
  DerivedConstants& derived_;
  std::atomic<uint32_t> runs_ = 0;
};

}  // namespace tensorctl
