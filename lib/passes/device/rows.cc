// Layer norm, RMS norm and their like, in any spelling, with the sum before them and the activation after. Every step
// is still rounded as the graph states it.
//
//   (x - Mean(x)) * Rsqrt(Mean(...) + epsilon) * scale   =>   @Rows<row_mean, sub, ...>(x, epsilon, scale)
#include <algorithm>

#include "lib/ops/fused/elementwise.h"
#include "lib/passes/device/programs.h"

namespace tensorctl {
namespace {

// Shorter rows leave the vectors mostly empty, and longer ones do not stay in the cache.
constexpr int64_t kShortestRow = 8;
constexpr int64_t kLongestRow = 1 << 14;

// Of the values that a node works on: for a reduction, its input's.
const Shape& WorkingShape(const Editor& editor, int index) {
  return editor.info(editor.node(index).Is(ops::kElementwise) ? Port{index, 0} : editor.node(index).inputs[0]).shape;
}

}  // namespace

void FuseRows(Editor& editor) {
  const auto reduces = [&](int node) {
    return IsRowReduction(StepOf(editor, node).value_or(FloatFunction::kIdentity));
  };
  const auto is_step = [&](int node) {
    if (!StepOf(editor, node)) return false;
    const Shape& shape = WorkingShape(editor, node);
    return shape.rank() > 0 && shape.size() > 0 &&
           (!reduces(node) || (kShortestRow <= shape[-1] && shape[-1] <= kLongestRow));
  };
  const auto has_same_rows = [&](int node, const std::vector<int>& group) {
    const Shape& shape = WorkingShape(editor, node);
    return shape.Slice(0, -1) == WorkingShape(editor, group[0]).Slice(0, -1) &&
           std::ranges::all_of(group, [&](int member) {
             const int64_t columns = WorkingShape(editor, member)[-1];
             return columns == shape[-1] || std::min(columns, shape[-1]) == 1;
           });
  };
  for (const std::vector<int>& members : GroupByReaders(editor, is_step, has_same_rows)) {
    if (std::ranges::none_of(members, reduces)) continue;
    std::vector<Port> inputs;
    auto parameters = std::make_shared<ElementwiseParameters>(ProgramOfNodes(editor, members, inputs));
    const bool is_per_row = editor.info({members.back(), 0}).shape[-1] == 1;
    editor.Fuse(members.back(), {ops::kRows, std::move(inputs), {{"is_per_row", is_per_row}}, std::move(parameters)});
  }
}

}  // namespace tensorctl
