// Collects the steps of the bodies that a loop or a branch calls while it is being profiled.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "lib/base/function_ref.h"
#include "lib/runtime/session.h"

namespace tensorctl {

// Kernels know nothing of profiles, so it is found through the thread for as long as it lives.
class BodyProfile {
 public:
  BodyProfile() : outer_(std::exchange(current_, this)) {}
  BodyProfile(const BodyProfile&) = delete;
  ~BodyProfile() { current_ = outer_; }

  static BodyProfile* Current() { return current_; }

  // `run` makes one call of a body, and lists its steps.
  void AddCall(FunctionRef<void(std::vector<StepProfile>&)> run);

  // One for each node, with the sums over all calls.
  std::vector<StepProfile> TakeSteps() { return std::move(steps_); }
  // Within the calls, with what it took to record them.
  double seconds() const { return seconds_; }

 private:
  static constinit inline thread_local BodyProfile* current_ = nullptr;

  BodyProfile* const outer_;
  std::vector<StepProfile> steps_;
  std::map<std::pair<std::string, std::string>, size_t> positions_;  // By node and op.
  double seconds_ = 0;
};

}  // namespace tensorctl
