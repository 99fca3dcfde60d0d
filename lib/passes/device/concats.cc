// As at the end of an Inception block, and on a U-Net's way up.
//
//   ConcatV2(@Conv(x, w), y)   =>   @JoinedConvs(x, w, y)
#include "lib/analysis/propagate.h"
#include "lib/ops/fused/joined.h"
#include "lib/ops/geometry.h"
#include "lib/passes/device/conv_geometry.h"

namespace tensorctl {
namespace {

// Nothing unless the node is a convolution that can write into a wider tensor, and is needed nowhere else.
std::optional<ConvShape> MovableConvolution(Editor& editor, int index) {
  const FlowNode& node = editor.node(index);
  if (!editor.IsSound(index, ops::kFusedConv, ops::kTransposedConv) || editor.OnlyReader(index) == Editor::kNone ||
      HasResidual(node))
    return std::nullopt;
  const bool is_transposed = node.Is(ops::kTransposedConv);
  if (editor.info(node.inputs[is_transposed ? 2 : 0]).shape.size() <= 0 ||
      (is_transposed && editor.ConstantAt(node.inputs[0]) == nullptr))
    return std::nullopt;
  NodeState state = StateOf(editor.flow(), node, editor.context().environment);
  if (is_transposed) state.inputs[0].value = state.inputs[0].value.Aligned();
  const ConvShape shape = ConvolutionShape(PrepareContext(state));
  const bool keeps_channels = node.outputs[0].shape[-1] == (is_transposed ? shape.channels : shape.filters);
  return keeps_channels && (is_transposed || cpu::BestWidening(shape) == 1) ? std::optional(shape) : std::nullopt;
}

void JoinAt(Editor& editor, int index) {
  const FlowNode& concat = editor.node(index);
  const Shape& shape = concat.outputs[0].shape;
  const Tensor* axis = editor.ConstantAt(concat.inputs.back());
  if (axis == nullptr || shape.size() <= 0 || NormalizeAxis(axis->Aligned().ToInt(), shape.rank()) != shape.rank() - 1)
    return;
  auto joined = std::make_shared<JoinedParameters>();
  joined->shape = shape;
  std::vector<Port> inputs;
  for (const Port port : std::span(concat.inputs).first(concat.inputs.size() - 1)) {
    if (editor.info(port).shape.size() <= 0) return;
    JoinedParameters::Piece& piece = joined->pieces.emplace_back(JoinedParameters::Piece{editor.info(port).shape[-1]});
    const FlowNode& maker = editor.producer(port);
    if (const std::optional<ConvShape> geometry = MovableConvolution(editor, port.node)) {
      piece = {piece.channels, std::dynamic_pointer_cast<const FusedParameters>(maker.parameters), *geometry,
               maker.Is(ops::kTransposedConv)};
      inputs.insert(inputs.end(), {maker.inputs[piece.is_transposed ? 2 : 0], maker.inputs[1]});
    } else {
      inputs.push_back(port);
    }
  }
  if (inputs.size() > joined->pieces.size())
    editor.Fuse(index, {ops::kJoinedConvs, std::move(inputs), {}, std::move(joined)});
}

}  // namespace

void FuseConcats(Editor& editor) {
  for (int i = 0; i < editor.size(); ++i) {
    if (editor.IsSound(i, ops::kConcatV2)) JoinAt(editor, i);
  }
}

}  // namespace tensorctl
