#include "lib/runtime/plan_cache.h"

#include <algorithm>

#include "lib/base/memory_limit.h"
#include "lib/runtime/footprint.h"

namespace tensorctl {
namespace {

// Holds several hundred plans of a small recurrent network: one for each length that its sequences are likely to have.
constexpr size_t kLeastAllowance = 32 << 20;
// A full batch and a last one never evict each other.
constexpr size_t kFewestPlans = 2;

size_t HashOf(uint64_t flow, std::span<const Tensor> arguments) {
  constexpr size_t kFnvPrime = 0x100000001b3;
  size_t hash = flow;
  for (const Tensor& argument : arguments) {
    hash = (hash ^ argument.rank()) * kFnvPrime;
    for (const int64_t dim : argument.shape().dims()) hash = (hash ^ dim) * kFnvPrime;
  }
  return hash;
}

}  // namespace

bool PlanCache::Entry::Fits(uint64_t other_flow, std::span<const Tensor> arguments) const {
  return flow == other_flow && std::ranges::equal(inputs, arguments, [](const TensorInfo& info, const Tensor& tensor) {
           return info.dtype == tensor.dtype() && info.shape == tensor.shape();
         });
}

std::shared_ptr<const Executor> PlanCache::Find(uint64_t flow, std::span<const Tensor> arguments,
                                                FunctionRef<Plan()> make) {
  const std::lock_guard lock(mutex_);
  if (!entries_.empty() && entries_.front().Fits(flow, arguments)) return entries_.front().executor;
  const size_t hash = HashOf(flow, arguments);
  for (auto [found, last] = by_hash_.equal_range(hash); found != last; ++found) {
    if (!found->second->Fits(flow, arguments)) continue;
    entries_.splice(entries_.begin(), entries_, found->second);
    return entries_.front().executor;
  }
  std::vector<TensorInfo> inputs(arguments.size());
  std::ranges::transform(arguments, inputs.begin(), TensorInfo::OfShape);
  entries_.push_front({flow, hash, std::move(inputs), std::make_shared<Executor>(make())});
  by_hash_.emplace(hash, entries_.begin());
  ++plans_made_;
  // A session with one plan never pays for measuring it.
  if (plans_made_ == 2) Charge(entries_.back());
  if (plans_made_ >= 2) Charge(entries_.front());
  const size_t count = entries_.size();
  while (entries_.size() > kFewestPlans && block_bytes_ + frame_bytes_ > Limit()) EvictOldest();
  if (entries_.size() < count) derived_.Trim();
  return entries_.front().executor;
}

// The largest plan holds the weights, which cost the same however many plans there are. The others get an allowance on
// top of it, which grows with the model, since a larger one has larger plans.
size_t PlanCache::Limit() const {
  constexpr uint64_t kShareOfMemory = 8;  // A cache must not be what takes a process past its limit.
  return largest_plan_ + std::min<size_t>(std::max(kLeastAllowance, largest_plan_ / 2), MemoryLimit() / kShareOfMemory);
}

void PlanCache::Charge(Entry& entry) {
  Footprint footprint;
  footprint.Add(entry.executor->plan());
  size_t total = 0;
  for (const auto& [address, bytes] : footprint.blocks()) {
    Block& block = blocks_.try_emplace(address, Block{bytes}).first->second;
    if (block.holders++ == 0) block_bytes_ += block.bytes;
    total += block.bytes;
    entry.blocks.push_back(address);
  }
  largest_plan_ = std::max(largest_plan_, total);
}

void PlanCache::EvictOldest() {
  const auto oldest = std::prev(entries_.end());
  for (const void* address : oldest->blocks) {
    Block& block = blocks_.at(address);
    if (--block.holders > 0) continue;
    block_bytes_ -= block.bytes;
    blocks_.erase(address);
  }
  const auto [first, last] = by_hash_.equal_range(oldest->hash);
  by_hash_.erase(std::find_if(first, last, [&](const auto& item) { return item.second == oldest; }));
  entries_.pop_back();
}

size_t PlanCache::plans_made() const {
  const std::lock_guard lock(mutex_);
  return plans_made_;
}

size_t PlanCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return block_bytes_ + frame_bytes_;
}

}  // namespace tensorctl
