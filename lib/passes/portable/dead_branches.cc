//   s = Switch(x, true); Merge(Abs(s:0), Neg(s:1))   =>   Identity(Neg(Identity(x)))
#include <algorithm>

#include "lib/analysis/propagate.h"
#include "lib/passes/anchors.h"
#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

void ResolveMerge(Editor& editor, int index) {
  const std::vector<Port> inputs = editor.node(index).inputs;
  std::vector<Port> live = inputs;
  std::erase_if(live, [&](Port port) { return IsDead(editor.flow(), port); });
  if (live.size() == inputs.size()) return;
  if (live.size() > 1) {
    if (!editor.IsRead({index, 1})) editor.Rebuild(index, {ops::kMerge, live});
    return;
  }
  // A Merge runs even if what it waits for is dead, and an Identity would not.
  if (!editor.node(index).control_inputs.empty()) return;
  const auto position = static_cast<int32_t>(std::ranges::find(inputs, live[0]) - inputs.begin());
  if (editor.IsRead({index, 1}))
    editor.ReplaceUses(index, std::array{Port{index, 0}, editor.AddConstant(index, Tensor::Scalar(position), {index})});
  editor.Rebuild(index, {ops::kIdentity, live});
}

// Only once nothing reads its dead side.
bool CanResolveSwitch(Editor& editor, int index) {
  const auto is_unused_and_dead = [&](Port side) { return IsDead(editor.flow(), side) && !editor.IsRead(side); };
  return editor.IsSound(index, OpRole::kSwitch) && (is_unused_and_dead({index, 0}) || is_unused_and_dead({index, 1}));
}

}  // namespace

void RemoveDeadBranches(Editor& editor) {
  const auto is_decided = [&](const FlowNode& node) {
    return node.Is(OpRole::kSwitch) && !node.is_broken && editor.info(node.inputs[1]).value;
  };
  if (std::ranges::none_of(editor.flow().nodes, is_decided)) return;
  const Anchors anchors(editor.flow());
  const int count = editor.size();
  for (int i = 0; i < count; ++i) {
    if (editor.IsSound(i, OpRole::kMerge)) ResolveMerge(editor, i);
  }
  for (int i = 0; i < count; ++i) {
    if (!CanResolveSwitch(editor, i)) continue;
    const Port data = editor.node(i).inputs[0];
    const Port predicate = editor.node(i).inputs[1];
    if (predicate.node >= count || anchors.HasAny(predicate.node)) {
      const int awaited = editor.NodeToAwait(predicate);
      editor.Update(i, [&](FlowNode& node) { node.control_inputs.push_back(awaited); });
    }
    editor.ReplaceUses(i, std::array{Port{i, 0}, Port{i, 0}});
    editor.Rebuild(i, {ops::kIdentity, {data}});
  }
}

}  // namespace tensorctl
