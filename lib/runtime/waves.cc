// Finds independent steps that are worth a thread each, and are too small or too serial to use all the
// threads alone. They are moved next to each other and run at the same time, as a wave.
#include <algorithm>

#include "lib/analysis/propagate.h"
#include "lib/base/parallel.h"
#include "lib/runtime/plan.h"

namespace tensorctl {
namespace {

constexpr double kLeastCycles = 16'000;          // Below this, handing a step to another thread costs too much of it.
constexpr double kMostCyclesPerThread = 32'000;  // Above this, a step splits well by itself.
constexpr int kLookAhead = 128;  // Steps. It bounds both the search and how long results wait in memory.

class WaveFormer {
 public:
  explicit WaveFormer(Plan& plan) : plan_(plan), is_placed_(plan.steps.size()) {}

  std::vector<Step> Run() {
    for (int i = 0; i < std::ssize(plan_.steps); ++i) {
      if (is_placed_[i]) continue;
      if (IsWorthAThread(i)) {
        PlaceWaveFrom(i);
      } else {
        Place(i);
      }
    }
    return std::move(ordered_);
  }

 private:
  const FlowNode& NodeOf(int step) const { return plan_.flow.nodes[step]; }

  bool IsWorthAThread(int index) const {
    const Step& step = plan_.steps[index];
    const bool is_sized = kLeastCycles <= step.cycles && step.cycles <= kMostCyclesPerThread * ThreadCount();
    const bool is_loop = NodeOf(index).Is(OpRole::kLoop);
    return step.kind == Step::Kind::kKernel && (is_loop || (is_sized && !NodeOf(index).op->has(kView))) &&
           IsPure(plan_.flow, NodeOf(index));
  }

  bool IsReady(int index, const std::vector<int>& also_placed) const {
    const auto placed = [&](int other) { return is_placed_[other] || std::ranges::binary_search(also_placed, other); };
    return std::ranges::all_of(NodeOf(index).inputs, placed, &Port::node) &&
           std::ranges::all_of(NodeOf(index).control_inputs, placed);
  }

  void PlaceWaveFrom(int first) {
    std::vector<int> wave = {first};
    std::vector<int> before;  // Light steps that other members may be waiting for.
    const int end = std::min(first + kLookAhead, static_cast<int>(plan_.steps.size()));
    for (int i = first + 1; i < end && std::ssize(wave) < ThreadCount(); ++i) {
      if (is_placed_[i] || !IsReady(i, before)) continue;
      if (IsWorthAThread(i)) {
        wave.push_back(i);
      } else if (plan_.steps[i].cycles < kLeastCycles && IsPure(plan_.flow, NodeOf(i))) {
        before.push_back(i);
      }
    }
    for (int step : before) {
      if (step < wave.back()) Place(step);
    }
    plan_.steps[first].wave_size = static_cast<int>(wave.size());
    for (int step : wave) Place(step);
  }

  void Place(int index) {
    is_placed_[index] = true;
    ordered_.push_back(std::move(plan_.steps[index]));
  }

  Plan& plan_;  // Its steps are still one per node, in the nodes' order.
  std::vector<bool> is_placed_;
  std::vector<Step> ordered_;
};

}  // namespace

void FormWaves(Plan& plan) {
  if (ThreadCount() > 1) plan.steps = WaveFormer(plan).Run();
}

}  // namespace tensorctl
