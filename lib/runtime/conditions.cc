#include "lib/runtime/conditions.h"

#include <algorithm>
#include <map>
#include <set>

namespace tensorctl {
namespace {

// "This predicate is false" (0), "is true" (1), or "this node is alive" (kAlive).
using Fact = std::pair<Port, int>;
constexpr int kAlive = 2;
using Condition = std::set<Fact>;  // All of them hold.

constexpr size_t kMostFacts = 16;  // Keeps the work linear.

// The two arms of one branch together cover every run that reaches the branch.
std::optional<Condition> EitherOf(const Condition& a, const Condition& b) {
  std::vector<Fact> apart;
  std::ranges::set_symmetric_difference(a, b, std::back_inserter(apart));
  if (a.size() != b.size() || apart.size() != 2 || apart[0] != Fact(apart[1].first, 0) || apart[1].second != 1)
    return std::nullopt;
  Condition shared = a;
  for (const Fact& fact : apart) shared.erase(fact);
  return shared;
}

}  // namespace

std::vector<int> NumberConditions(const Flow& flow) {
  std::map<Condition, int> numbers;
  std::vector<const Condition*> conditions;
  const auto of_port = [&](Port port) {
    Condition condition = *conditions[port.node];
    if (flow.nodes[port.node].Is(OpRole::kSwitch)) condition.emplace(flow.nodes[port.node].inputs[1], port.output);
    return condition;
  };
  std::vector<int> result;
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const FlowNode& node = flow.nodes[i];
    const Condition own = {{{i, 0}, kAlive}};
    Condition condition;
    if (node.Is(OpRole::kMerge)) {
      condition =
          node.inputs.size() == 2 ? EitherOf(of_port(node.inputs[0]), of_port(node.inputs[1])).value_or(own) : own;
    } else if (!node.Is(ops::kControlTrigger)) {
      for (Port port : node.inputs) condition.merge(of_port(port));
      for (int control : node.control_inputs)
        condition.insert(conditions[control]->begin(), conditions[control]->end());
    }
    const auto entry = numbers.try_emplace(condition.size() > kMostFacts ? own : condition, numbers.size()).first;
    conditions.push_back(&entry->first);
    result.push_back(entry->second);
  }
  return result;
}

}  // namespace tensorctl
