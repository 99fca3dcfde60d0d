// Runs a plan. Threads may share one executor: what a run changes lives in a frame of its own, and
// frames are kept for later runs. A large arena is only borrowed from the session, for the span of a run.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "lib/ops/core/bodies.h"
#include "lib/runtime/plan.h"
#include "lib/runtime/session.h"

namespace tensorctl {

class Executor : public Callable {
 public:
  explicit Executor(Plan plan);
  ~Executor() override;

  bool Reads(int argument) const override;
  void Call(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources) const override;
  void Run(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources,
           std::vector<StepProfile>* profile) const;

  const Plan& plan() const { return plan_; }

 private:
  class Frame;

  std::unique_ptr<Frame> TakeFrame(std::byte* borrowed_arena) const;

  const Plan plan_;
  const bool borrows_arena_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Frame>> idle_frames_;
};

}  // namespace tensorctl
