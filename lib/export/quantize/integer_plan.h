// Which nodes of a graph compute in integers.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "lib/export/quantize/quantize.h"

namespace tensorctl::exporter {

// Smaller weights are not worth an operator that widens them.
inline constexpr int64_t kFewestNarrowedWeights = 1024;

struct IntegerPlan {
  std::vector<IntegerForm> forms;  // By node. Empty for one in a scope that stays float.
  std::vector<bool> is_integer;
  std::map<TensorId, Range> ranges;  // Tensors that must have one scale have one range.
  std::map<TensorId, TensorId>
      pinned;                  // A result that the model itself quantizes, and the integers that it makes of it.
  std::set<TensorId> clamped;  // Results that go straight to a ReLU which the runtime fuses.
};

IntegerPlan PlanIntegers(const TargetModel& model, const TargetGraph& graph, const Target& target,
                         const QuantizeRequest& request);

}  // namespace tensorctl::exporter
