#include "lib/runtime/body_profile.h"

#include <chrono>

namespace tensorctl {

void BodyProfile::AddCall(FunctionRef<void(std::vector<StepProfile>&)> run) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<StepProfile> steps;
  run(steps);
  for (StepProfile& step : steps) {
    const auto [position, is_new] = positions_.try_emplace({step.node, step.op}, steps_.size());
    if (is_new) {
      steps_.push_back(std::move(step));
    } else {
      steps_[position->second].seconds += step.seconds;
      steps_[position->second].flops += step.flops;
    }
  }
  steps = std::vector<StepProfile>();  // Freeing them is not the loop's time either.
  seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace tensorctl
