#include "lib/export/idioms/loops.h"

#include <algorithm>

namespace tensorctl::exporter {

std::optional<int64_t> CountedLoop::steps() const {
  if (!std::ranges::all_of(bounds, [](const Bound& bound) { return bound.number.has_value(); })) return std::nullopt;
  return std::max<int64_t>(*std::ranges::min(bounds, {}, &Bound::number).number, 0);
}

bool IsCounter(const NodeView& loop, int variable) {
  if (!kIndexTypes.contains(loop.dtype(variable)) || loop.out(variable).shape.rank() != 0 ||
      loop.NumberAt(variable) != 0)
    return false;
  const Flow& step = *loop.node().bodies[1];
  const FlowNode& sum = step.nodes[step.outputs[variable].node];
  const auto adds_one = [&](int k) {
    const Tensor& other = step.info(sum.inputs[1 - k]).value;
    return sum.inputs[k].node == step.inputs[variable] && other && other.size() == 1 && other.Aligned().ToInt() == 1;
  };
  return sum.Is(ops::kAddV2) && (adds_one(0) || adds_one(1));
}

std::optional<CountedLoop> MatchCountedLoop(const NodeView& loop) {
  const FlowIndex condition(*loop.node().bodies[0]);
  CountedLoop counted;
  std::vector<Port> terms = condition.flow().outputs;
  for (int visits = 0; !terms.empty(); ++visits) {
    const NodeView term(condition, terms.back().node);
    terms.pop_back();
    if (term.Is(ops::kLogicalAnd) && visits < 16) {
      terms.insert(terms.end(), {term.port(0), term.port(1)});
      continue;
    }
    if (!term.Is(ops::kLess) || term.out().shape.rank() != 0) return std::nullopt;
    const std::optional<int> counter = condition.ArgumentAt(term.port(0));
    const std::optional<int> bound = condition.ArgumentAt(term.port(1));
    if (!counter || !IsCounter(loop, *counter)) return std::nullopt;
    if (term.ValueAt(1)) {
      counted.bounds.push_back({term.ValueAt(1).ToInt()});
    } else if (bound && PassesThrough(*loop.node().bodies[1], *bound)) {
      counted.bounds.push_back({.port = loop.port(*bound)});
    } else {
      return std::nullopt;
    }
  }
  return counted;
}

std::optional<Port> ScannedItem(const NodeView& loop, int variable) {
  if (!loop.Producer(variable).Is(ops::kTensorListReserve) || !loop.Producer(variable).OnlyReader())
    return std::nullopt;
  for (const FlowIndex::Use use : loop.index().UsesOf({loop.number(), variable})) {
    if (use.node == FlowIndex::kResult || !loop.flow().nodes[use.node].Is(ops::kTensorListStack)) return std::nullopt;
  }
  const FlowIndex condition(*loop.node().bodies[0]);
  const FlowIndex step(*loop.node().bodies[1]);
  const std::optional<NodeView> write = NodeView(step, step.flow().inputs[variable]).OnlyReader();
  if (NodeView(condition, condition.flow().inputs[variable]).IsRead(0) || !write ||
      !write->Is(ops::kTensorListSetItem) || step.flow().outputs[variable].node != write->number() ||
      step.UsesOf({write->number(), 0}).size() != 1)
    return std::nullopt;
  const std::optional<int> index = step.ArgumentAt(write->port(1));
  if (!index || !IsCounter(loop, *index) || !write->shape(2).has_rank()) return std::nullopt;
  return write->port(2);
}

std::optional<NodeView> ScanningLoopOf(const NodeView& reserve) {
  const std::optional<NodeView> loop = reserve.OnlyReader();
  if (!loop || !loop->Is(OpRole::kLoop)) return std::nullopt;
  return ScannedItem(*loop, reserve.index().UsesOf({reserve.number(), 0})[0].slot) ? loop : std::nullopt;
}

}  // namespace tensorctl::exporter
