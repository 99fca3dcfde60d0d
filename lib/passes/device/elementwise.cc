//   @Elementwise<tanh>(@Elementwise<add>(a, b))   =>   @Elementwise<add, tanh>(a, b)
#include <algorithm>
#include <map>

#include "kernels/cpu/float_program.h"
#include "lib/ops/fused/elementwise.h"
#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

// A node brings one value, and at most one more input than it takes away.
constexpr size_t kMostMembers = (cpu::FloatProgramPlan::kMostValues - 1) / 2;

// `members` are in dependency order. The last takes over the work of all.
void Join(Editor& editor, const std::vector<int>& members) {
  std::vector<Port> inputs;
  for (int member : members) {
    for (Port port : editor.node(member).inputs) {
      if (!std::ranges::binary_search(members, port.node) && std::ranges::count(inputs, port) == 0)
        inputs.push_back(port);
    }
  }
  const auto value_of = [&](Port port) {
    const auto input = std::ranges::find(inputs, port);
    return static_cast<int>((input - inputs.begin()) +
                            (input == inputs.end() ? std::ranges::find(members, port.node) - members.begin() : 0));
  };
  FloatProgram program;
  for (int member : members) {
    const FlowNode& node = editor.node(member);
    program.push_back({*editor.FunctionOf(member), value_of(node.inputs.front()), value_of(node.inputs.back())});
  }
  editor.Fuse(members.back(),
              {ops::kElementwise, std::move(inputs), {}, std::make_shared<ElementwiseParameters>(std::move(program))});
}

}  // namespace

// From the last node back, each joins the group that holds all its readers. One that is smaller than
// the group's result stays out, since there it would be computed once for every copy.
void JoinElementwise(Editor& editor) {
  std::vector<int> leaders(editor.size(), Editor::kNone);
  std::map<int, std::vector<int>> groups;
  for (int i = editor.size() - 1; i >= 0; --i) {
    if (!editor.FunctionOf(i) || !editor.node(i).Is(ops::kElementwise)) continue;
    const std::vector<int> readers = editor.ReadersOf(i);
    const int leader = editor.IsExposed(i) ? Editor::kNone : leaders[readers[0]];
    const bool joins = leader != Editor::kNone && groups[leader].size() < kMostMembers &&
                       std::ranges::all_of(readers, [&](int reader) { return leaders[reader] == leader; }) &&
                       editor.info({i, 0}).shape == editor.info({leader, 0}).shape;
    leaders[i] = joins ? leader : i;
    groups[leaders[i]].push_back(i);
  }
  for (auto& [leader, members] : groups) {
    std::ranges::reverse(members);
    if (members.size() > 1) Join(editor, members);
  }
}

}  // namespace tensorctl
