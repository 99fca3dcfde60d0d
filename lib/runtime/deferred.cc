#include "lib/runtime/deferred.h"

#include "lib/runtime/footprint.h"
#include "lib/runtime/session_caches.h"

namespace tensorctl {
namespace {

class Deferred : public Offload {
 public:
  Deferred(Flow flow, const PlanSettings& settings)
      : flow_(std::move(flow)), settings_(settings), number_(settings.caches->plans.NewFlow()) {
    settings_.is_nested = true;
    ++settings_.deferrals;
  }

  void Run(RunContext& r, std::vector<StepProfile>* profile) const override {
    std::vector<Tensor> arguments(r.num_inputs());
    for (int i = 0; i < r.num_inputs(); ++i) arguments[i] = r.Take(i);
    std::vector<Tensor> results(r.num_outputs());
    const auto executor = settings_.caches->plans.Find(number_, arguments, [&] { return PlanFor(arguments); });
    executor->Run(arguments, results, r.resources(), profile);
    for (int i = 0; i < r.num_outputs(); ++i) r.set_output(i, std::move(results[i]));
  }

  void AddTo(Footprint& footprint) const override { footprint.Add(flow_); }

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
  const uint64_t number_;
};

}  // namespace

std::shared_ptr<const Offload> MakeDeferred(Flow flow, const PlanSettings& settings) {
  return std::make_shared<Deferred>(std::move(flow), settings);
}

}  // namespace tensorctl
