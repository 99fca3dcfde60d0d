#include "lib/passes/views.h"

#include <algorithm>

#include "lib/analysis/propagate.h"
#include "lib/ops/array/copying.h"
#include "lib/ops/core/evaluate.h"

namespace tensorctl {
namespace {

// Whether all but one input are constants, and that one and the results are known not to be empty.
bool IsFixedAround(const Editor& editor, const FlowNode& node, int input) {
  for (int k = 0; k < std::ssize(node.inputs); ++k) {
    if (k == input ? editor.info(node.inputs[k]).shape.size() <= 0 : editor.ConstantAt(node.inputs[k]) == nullptr)
      return false;
  }
  return std::ranges::all_of(node.outputs, [](const TensorInfo& info) { return info.shape.size() > 0; });
}

// The op's own kernel says which elements it copies.
std::optional<Moves::Move> OnlyMoveTo(const Editor& editor, Port port) {
  const FlowNode& node = editor.producer(port);
  if (!editor.IsSound(port.node, ops::kTranspose, ops::kSlice, ops::kStridedSlice, ops::kSplit, ops::kSplitV,
                      ops::kUnpack, ops::kTile, ops::kBroadcastTo) ||
      !IsFixedAround(editor, node, node.Is(ops::kSplit) ? 1 : 0))
    return std::nullopt;
  NodeState state = StateOf(editor.flow(), node, editor.context().environment);
  for (size_t k = 0; k < node.inputs.size(); ++k) {
    Tensor& value = state.inputs[k].value;
    if (value && kIndexTypes.contains(value.dtype())) value = value.Aligned();
  }
  const Kernel kernel = PrepareKernel(state);
  const auto* moves = kernel.target<Moves>();
  if (moves == nullptr || std::ranges::count(moves->moves, port.output, &Moves::Move::output) != 1) return std::nullopt;
  return *std::ranges::find(moves->moves, port.output, &Moves::Move::output);
}

// One end of a copy, in the order of its other end, which is dense.
StridedView EndOfCopy(const StridedCopy& copy, int64_t offset, int64_t StridedCopy::Axis::*end,
                      int64_t StridedCopy::Axis::*dense_end) {
  std::vector<StridedCopy::Axis> axes = copy.axes();
  std::ranges::sort(axes, std::greater(), dense_end);
  StridedView view{offset};
  for (const StridedCopy::Axis& axis : axes) view.Append({axis.length, axis.*end});
  return view;
}

}  // namespace

bool IsFixedView(const Editor& editor, int index) {
  return editor.IsSound(index) && editor.node(index).op->has(kView) && IsFixedAround(editor, editor.node(index), 0);
}

Operation ReshapeOf(Editor& editor, int beside, Port port, const Shape& shape) {
  const Tensor dims = Tensor::Vector(shape.dims());  // The shape may lie in a node, which adding one moves.
  return {ops::kReshape, {port, editor.AddConstant(beside, dims)}};
}

Port Reshaped(Editor& editor, int beside, Port port, const Shape& shape) {
  return editor.info(port).shape == shape ? port : editor.Add(beside, ReshapeOf(editor, beside, port, shape));
}

std::optional<Placement> PlacementInInput(const Editor& editor, Port port) {
  const std::vector<Port>& inputs = editor.producer(port).inputs;
  if (IsFixedView(editor, port.node)) return {{inputs[0], StridedView::Dense(editor.info(port).shape.size())}};
  const std::optional<Moves::Move> move = OnlyMoveTo(editor, port);
  if (!move) return std::nullopt;
  return {{inputs[move->input],
           EndOfCopy(move->copy, move->copy.from_offset(), &StridedCopy::Axis::from, &StridedCopy::Axis::to)}};
}

std::vector<Placement> PlacementsOf(const Editor& editor, Port port) {
  constexpr size_t kLongestChain = 12;
  std::vector<Placement> placements = {{port, StridedView::Dense(editor.info(port).shape.size())}};
  while (placements.size() <= kLongestChain) {
    const std::optional<Placement> step = PlacementInInput(editor, placements.back().source);
    const std::optional<StridedView> view = step ? step->view.Select(placements.back().view) : std::nullopt;
    if (!view) break;
    placements.push_back({step->source, *view});
  }
  std::ranges::reverse(placements);
  return placements;
}

std::optional<StridedView> PlacementInResult(const Editor& editor, int index) {
  if (IsFixedView(editor, index)) return StridedView::Dense(editor.info({index, 0}).shape.size());
  const auto move = editor.IsSound(index, ops::kTranspose) ? OnlyMoveTo(editor, {index, 0}) : std::nullopt;
  if (!move) return std::nullopt;
  return EndOfCopy(move->copy, 0, &StridedCopy::Axis::to, &StridedCopy::Axis::from);
}

}  // namespace tensorctl
