#include "lib/export/input_ranks.h"

#include <algorithm>

#include "lib/analysis/propagate.h"

namespace tensorctl::exporter {
namespace {

std::optional<Flow> Propagated(Flow flow, std::span<const TensorInfo> inputs, const Environment& environment) {
  Findings findings;
  PropagateShapes(flow, inputs, environment, findings);
  if (std::ranges::count(findings, Severity::kError, &Finding::severity) > 0) return std::nullopt;
  return flow;
}

// Whether only elementwise ops, which would take any other shape too, work on the scalar and with the scalars that
// come of it, or it is handed to a loop.
bool ActsAsScalar(const Flow& flow, int input) {
  std::vector<bool> is_derived(flow.nodes.size());
  is_derived[input] = true;
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const FlowNode& node = flow.nodes[i];
    if (std::ranges::none_of(node.inputs, [&](Port port) -> bool { return is_derived[port.node]; }) ||
        node.Is(OpRole::kLoop))
      continue;
    if (!node.op->function && !IsIdentity(node) &&
        !node.Is(ops::kCast, ops::kGreaterEqual, ops::kPow, ops::kLookupTableFindV2))
      return false;
    is_derived[i] = node.outputs[0].shape.rank() == 0;
  }
  return true;
}

}  // namespace

std::vector<Refusal> SettleInputRanks(const Flow& flow, std::span<const Endpoint> names,
                                      std::vector<TensorInfo>& inputs, const Environment& environment,
                                      const Warn& warn) {
  constexpr int kHighestTried = 6;
  std::vector<Refusal> refusals;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].shape.has_rank()) continue;
    const std::string& name = names[i].name;
    std::vector<int> ranks;
    bool is_scalar = false;
    for (int rank = 0; rank <= kHighestTried && ranks.size() < 2; ++rank) {
      inputs[i].shape = Shape::OfRank(rank);
      const std::optional<Flow> fitting = Propagated(flow, inputs, environment);
      if (fitting) ranks.push_back(rank);
      if (fitting && rank == 0) is_scalar = ActsAsScalar(*fitting, flow.inputs[i]);
    }
    inputs[i].shape = ranks.size() == 1 || is_scalar ? Shape::OfRank(ranks[0]) : Shape::Unknown();
    if (ranks.size() > 1 && is_scalar)
      warn(
          fmt::format("the model states no rank for {}, so it is written as a scalar; --shape gives it another", name));
    if (!inputs[i].shape.has_rank())
      refusals.push_back({name, "input", fmt::format("its rank is not known; give it as in --shape '{}=?x10'", name)});
  }
  return refusals;
}

}  // namespace tensorctl::exporter
