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

class Frame;

class Executor : public Callable {
 public:
  explicit Executor(Plan plan);
  ~Executor() override;

  void Call(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources) const override;
  void Repeat(const Callable& condition, std::span<Tensor> values, Resources& resources,
              FunctionRef<bool(const Tensor&)> goes_on) const override;
  void Run(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources,
           std::vector<StepProfile>* profile) const;

  const Plan& plan() const { return plan_; }

 private:
  class Lease;

  // What a loop has to do with one of its values.
  struct Carried {
    bool is_read;
    bool changes = false;
    bool is_last_result = false;      // No later result is the same tensor, and it is no constant.
    bool has_written_result = false;  // A kernel fills it, and can do so in a tensor that is there already.
    bool is_recycled = false;         // The result can be written where the value before the last was.
    bool is_uploaded = false;         // It is the same in every step, and the GPU reads it.
  };
  static std::vector<Carried> CarriedBy(const Plan& plan);

  std::unique_ptr<Frame> TakeFrame(std::byte* borrowed_arena) const;

  const Plan plan_;
  const bool borrows_arena_;
  const std::vector<Carried> carried_;  // By argument, if it is a body.
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Frame>> idle_frames_;
};

}  // namespace tensorctl
