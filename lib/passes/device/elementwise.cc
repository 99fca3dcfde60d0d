//   @Elementwise<tanh>(@Elementwise<add>(a, b))   =>   @Elementwise<add, tanh>(a, b)
#include "lib/ops/fused/elementwise.h"

#include "lib/passes/device/programs.h"

namespace tensorctl {

// A node that is smaller than the group's result stays out, since there it would be computed once for every copy.
void JoinElementwise(Editor& editor) {
  const auto is_step = [&](int node) { return editor.IsSound(node, ops::kElementwise) && editor.FunctionOf(node); };
  const auto is_as_large = [&](int node, const std::vector<int>& group) {
    return editor.info({node, 0}).shape == editor.info({group[0], 0}).shape;
  };
  for (const std::vector<int>& members : GroupByReaders(editor, is_step, is_as_large)) {
    std::vector<Port> inputs;
    auto parameters = std::make_shared<ElementwiseParameters>(ProgramOfNodes(editor, members, inputs));
    editor.Fuse(members.back(), {ops::kElementwise, std::move(inputs), {}, std::move(parameters)});
  }
}

}  // namespace tensorctl
