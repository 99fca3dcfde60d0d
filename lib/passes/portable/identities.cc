//   Neg(Identity(x), ^constant, ^NoOp(^x))   =>   Neg(x)
#include <algorithm>

#include "lib/passes/anchors.h"
#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

bool HandsOn(const FlowNode& node) { return !node.is_broken && (IsIdentity(node) || node.Is(ops::kIdentityN)); }

// Each result of an IdentityN follows the anchors of all its inputs, so it can be bypassed only if those are its own.
void Bypass(Editor& editor, int index, const Anchors& anchors) {
  std::vector<Port> sources = editor.node(index).inputs;
  const auto is_anchored = [&](Port port) { return anchors.HasAny(port.node); };
  const auto anchored_count = std::ranges::count_if(sources, is_anchored);
  for (int k = 0; k < std::ssize(sources); ++k) {
    if (anchored_count != (is_anchored(sources[k]) ? 1 : 0)) sources[k] = {index, k};
  }
  editor.ReplaceUses(index, sources);
}

// Without those that order nothing, and with a NoOp that waits for one node replaced by that node.
std::vector<int> NeededControls(const Editor& editor, const FlowNode& node, const std::vector<bool>& is_inert) {
  std::vector<int> needed;
  for (int control : node.control_inputs) {
    const FlowNode& awaited = editor.node(control);
    if (editor.IsSound(control, ops::kNoOp) && awaited.control_inputs.size() == 1) control = awaited.control_inputs[0];
    const bool is_read =
        !node.inputs.empty() && node.inputs[0].node == control && !node.is_broken && !node.Is(OpRole::kMerge);
    if (!is_inert[control] && !is_read) needed.push_back(control);
  }
  return needed;
}

}  // namespace

void BypassIdentities(Editor& editor) {
  const auto may_change = [](const FlowNode& node) { return HandsOn(node) || !node.control_inputs.empty(); };
  if (std::ranges::none_of(editor.flow().nodes, may_change)) return;
  const Anchors anchors(editor.flow());
  std::vector<bool> is_inert(editor.size());  // Waiting for it changes nothing: it cannot fail, and has no anchors.
  const auto inert = [&](int index) -> bool { return is_inert[index]; };
  for (int i = 0; i < editor.size(); ++i) {
    const FlowNode& node = editor.node(i);
    if (const std::vector<int> needed = NeededControls(editor, node, is_inert); needed != node.control_inputs)
      editor.Update(i, [&](FlowNode& waiting) { waiting.control_inputs = needed; });
    if (!anchors.IsReplaceable(i) || !node.control_inputs.empty()) continue;
    is_inert[i] = node.inputs.empty() || (HandsOn(node) && std::ranges::all_of(node.inputs, inert, &Port::node));
    if (HandsOn(node)) Bypass(editor, i, anchors);
  }
}

}  // namespace tensorctl
