// A session's plans, by the shapes of their arguments. Those used least recently go when the plans take too many
// bytes. Threads may share it.
#pragma once

#include <atomic>
#include <list>
#include <unordered_map>

#include "lib/runtime/executor.h"

namespace tensorctl {

class PlanCache {
 public:
  static constexpr uint64_t kSessionFlow = 0;

  // `frame_bytes` counts toward the limit, and falls when a plan ends.
  PlanCache(const std::atomic<size_t>& frame_bytes, DerivedConstants& derived)
      : frame_bytes_(frame_bytes), derived_(derived) {}

  // A number for another flow that is planned by its arguments' shapes.
  uint64_t NewFlow() { return ++last_flow_; }

  // Calls `make` if it has none for that flow and such arguments. Only one thread at a time does.
  std::shared_ptr<const Executor> Find(uint64_t flow, std::span<const Tensor> arguments, FunctionRef<Plan()> make);

  size_t plans_made() const;
  size_t bytes() const;

 private:
  struct Entry {
    uint64_t flow;
    size_t hash;
    std::vector<TensorInfo> inputs;
    std::shared_ptr<const Executor> executor;
    std::vector<const void*> blocks;  // Of its Footprint.

    bool Fits(uint64_t other_flow, std::span<const Tensor> arguments) const;
  };
  struct Block {
    size_t bytes = 0;
    int holders = 0;
  };

  void Charge(Entry& entry);
  void EvictOldest();
  size_t Limit() const;

  const std::atomic<size_t>& frame_bytes_;
  DerivedConstants& derived_;
  std::atomic<uint64_t> last_flow_ = kSessionFlow;

  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used first.
  std::unordered_multimap<size_t, std::list<Entry>::iterator> by_hash_;
  std::unordered_map<const void*, Block> blocks_;
  size_t block_bytes_ = 0;
  size_t largest_plan_ = 0;  // In bytes, with all that it shares.
  size_t plans_made_ = 0;
};

}  // namespace tensorctl
