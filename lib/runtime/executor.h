// Runs a plan. Threads may share one executor: what a run changes lives in a frame of its own, and
// frames are kept for later runs.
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

  void Call(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources) const override {
    Run(arguments, results, resources, nullptr);
  }
  void Run(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources,
           std::vector<StepProfile>* profile) const;

 private:
  class Frame;

  const Plan plan_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Frame>> idle_frames_;
};

}  // namespace tensorctl
