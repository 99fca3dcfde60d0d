#include "lib/runtime/plan_cache.h"

#include <algorithm>

namespace tensorctl {

std::shared_ptr<const Executor> PlanCache::Find(std::span<const Tensor> arguments, FunctionRef<Plan()> make) {
  // Each plan keeps its arenas, so a stream of ever-changing shapes must not keep them all.
  constexpr size_t kMostPlans = 16;
  const std::lock_guard lock(mutex_);
  const auto fits = [](const TensorInfo& info, const Tensor& argument) {
    return info.dtype == argument.dtype() && info.shape == argument.shape();
  };
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return std::ranges::equal(entry.inputs, arguments, fits); });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return found->executor;
  }
  std::vector<TensorInfo> inputs(arguments.size());
  std::ranges::transform(arguments, inputs.begin(), TensorInfo::OfShape);
  entries_.push_front({std::move(inputs), std::make_shared<Executor>(make())});
  if (entries_.size() > kMostPlans) entries_.pop_back();
  return entries_.front().executor;
}

}  // namespace tensorctl
