// As for attention's query, key and value. The threads then share out all their columns at once, and meet once. The
// weights stay apart, since joining them would copy them.
//
//   @Dense(x, q); @Dense(Reshape(x), k); @Dense(x, v)   =>   @Denses(x, q, k, v)
#include <map>

#include "kernels/cpu/gemm.h"
#include "lib/ops/fused/dense.h"
#include "lib/passes/views.h"

namespace tensorctl {
namespace {

// What waits for something may be in a branch that its siblings are not in.
bool WaitsForNothing(const Editor& editor, int index) { return editor.node(index).control_inputs.empty(); }

// The tensor whose rows a matmul takes, if it can have siblings.
std::optional<Port> SharedInput(const Editor& editor, int index) {
  const FlowNode& node = editor.node(index);
  if (!editor.IsSound(index, ops::kDense) || node.attrs.Int("residuals") > 0 || !WaitsForNothing(editor, index) ||
      !WaitsForNothing(editor, node.inputs[1].node) || editor.info(node.inputs[0]).shape.size() <= 0)
    return std::nullopt;
  const int maker = node.inputs[0].node;
  return IsFixedView(editor, maker) && WaitsForNothing(editor, maker) ? editor.node(maker).inputs[0] : node.inputs[0];
}

void JoinSiblings(Editor& editor, Port input, std::span<const int> members) {
  auto parameters = std::make_shared<SiblingParameters>();
  std::vector<Port> inputs = {input};
  std::vector<Port> results;
  for (const int member : members) {
    const FlowNode& node = editor.node(member);
    parameters->siblings.push_back({std::dynamic_pointer_cast<const FusedParameters>(node.parameters),
                                    node.attrs.Bool("transposed"), node.outputs[0].shape});
    inputs.push_back(node.inputs[1]);
    results.push_back({member, 0});
  }
  editor.FuseAll(members[0], results, {ops::kDenses, std::move(inputs), {}, std::move(parameters)});
}

}  // namespace

void JoinSiblingMatMuls(Editor& editor) {
  std::map<Port, std::vector<int>> families;
  for (int i = 0; i < editor.size(); ++i) {
    if (const std::optional<Port> input = SharedInput(editor, i)) families[*input].push_back(i);
  }
  for (const auto& [unused, family] : families) {
    constexpr size_t kMost = cpu::GemmPlan::kMostSiblings;
    // Joining another family may have replaced the input.
    const std::optional<Port> input = SharedInput(editor, family[0]);
    for (size_t first = 0; input && first + 1 < family.size(); first += kMost)
      JoinSiblings(editor, *input, std::span(family).subspan(first, std::min(kMost, family.size() - first)));
  }
}

}  // namespace tensorctl
