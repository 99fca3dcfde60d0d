#include "lib/runtime/deferred.h"

#include "lib/runtime/plan_cache.h"

namespace tensorctl {
namespace {

class Deferred : public Offload {
 public:
  Deferred(Flow flow, const PlanSettings& settings) : flow_(std::move(flow)), settings_(settings) {
    settings_.is_nested = true;
    ++settings_.deferrals;
  }

  void Run(RunContext& r, std::vector<StepProfile>* profile) const override {
    std::vector<Tensor> arguments(r.num_inputs());
    for (int i = 0; i < r.num_inputs(); ++i) arguments[i] = r.Take(i);
    std::vector<Tensor> results(r.num_outputs());
    plans_.Find(arguments, [&] { return PlanFor(arguments); })->Run(arguments, results, r.resources(), profile);
    for (int i = 0; i < r.num_outputs(); ++i) r.set_output(i, std::move(results[i]));
  }

 private:
  Plan PlanFor(std::span<const Tensor> arguments) const {
    std::vector<TensorInfo> inputs;
    for (size_t i = 0; i < arguments.size(); ++i) {
      inputs.push_back(flow_.info({flow_.inputs[i], 0}));
      inputs.back().shape = arguments[i].shape();
    }
    Flow flow = flow_;
    Specialize(flow, inputs, settings_, false);
    return MakePlan(std::move(flow), settings_);
  }

  const Flow flow_;
  PlanSettings settings_;
  mutable PlanCache plans_;
};

}  // namespace

std::shared_ptr<const Offload> MakeDeferred(Flow flow, const PlanSettings& settings) {
  return std::make_shared<Deferred>(std::move(flow), settings);
}

}  // namespace tensorctl
