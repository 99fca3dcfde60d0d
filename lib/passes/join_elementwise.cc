#include <algorithm>
#include <map>

#include "kernels/cpu/float_program.h"
#include "lib/ops/fused/elementwise.h"
#include "lib/passes/editor.h"
#include "lib/passes/fusions.h"

namespace tensorctl {
namespace {

// A node brings one value, and at most one more input than it takes away.
constexpr size_t kMostMembers = (cpu::FloatProgramPlan::kMostValues - 1) / 2;

// `members` are in dependency order. The last takes over the work of all.
void Join(Flow& flow, const std::vector<int>& members) {
  std::vector<Port> inputs;
  for (int member : members) {
    for (Port port : flow.nodes[member].inputs) {
      if (!std::ranges::binary_search(members, port.node) && std::ranges::count(inputs, port) == 0)
        inputs.push_back(port);
    }
  }
  const auto value_of = [&](Port port) {
    const auto input = std::ranges::find(inputs, port);
    return static_cast<int>((input - inputs.begin()) +
                            (input == inputs.end() ? std::ranges::find(members, port.node) - members.begin() : 0));
  };
  FlowNode& last = flow.nodes[members.back()];
  FloatProgram program;
  for (int member : members) {
    const FlowNode& node = flow.nodes[member];
    program.push_back({*FunctionOf(node), value_of(node.inputs.front()), value_of(node.inputs.back())});
    InheritControlInputs(last, node);
  }
  Rebuild(last, kElementwiseOp, std::move(inputs), ElementwiseAttrs(program));
}

}  // namespace

// From the last node back, each joins the group that holds all its readers. One that is smaller than
// the group's result stays out, since there it would be computed once for every copy.
void JoinElementwise(Flow& flow) {
  const Readers readers(flow);
  std::vector<int> leaders(flow.nodes.size(), Readers::kOutside);
  std::map<int, std::vector<int>> groups;
  const auto leader_of = [&](int node) { return node == Readers::kOutside ? node : leaders[node]; };
  for (int i = static_cast<int>(flow.nodes.size()) - 1; i >= 0; --i) {
    if (!FunctionOf(flow.nodes[i])) continue;
    const int leader = leader_of(readers.of(i)[0]);
    const bool joins = leader != Readers::kOutside && groups[leader].size() < kMostMembers &&
                       std::ranges::all_of(readers.of(i), [&](int reader) { return leader_of(reader) == leader; }) &&
                       flow.info({i, 0}).shape == flow.info({leader, 0}).shape;
    leaders[i] = joins ? leader : i;
    groups[leaders[i]].push_back(i);
  }
  for (auto& [leader, members] : groups) {
    std::ranges::reverse(members);
    if (members.size() > 1) Join(flow, members);
  }
}

}  // namespace tensorctl
