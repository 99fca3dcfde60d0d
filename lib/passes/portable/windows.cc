//   Conv2D(Pad(x), VALID)                       =>   Conv2D(x, EXPLICIT)
//   BatchToSpaceND(Conv2D(SpaceToBatchND(x)))   =>   Conv2D(x, dilations, EXPLICIT)
#include <algorithm>

#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

bool IsUnpadded(const FlowNode& node) {
  return node.attrs.String("data_format") == "NHWC" && node.attrs.String("padding") == "VALID";
}

bool IsUnpaddedConv(const Editor& editor, int index) {
  return editor.IsSound(index, ops::kConv2D, ops::kDepthwiseConv2dNative) && IsUnpadded(editor.node(index));
}

std::optional<std::vector<int64_t>> ConstantInts(const Editor& editor, Port port) {
  const Tensor* value = editor.ConstantAt(port);
  return value != nullptr ? std::optional(value->ToInts()) : std::nullopt;
}

// The node's op on another image.
Operation Padded(const FlowNode& node, Port image, const std::vector<int64_t>& pads) {
  Operation padded{{node.op->name}, node.inputs, node.attrs};
  padded.inputs[0] = image;
  padded.attrs.Set("padding", std::string("EXPLICIT"));
  padded.attrs.Set("explicit_paddings", Attr::ListOf(pads));
  return padded;
}

// A maximum ignores its padding. That is the same as zeros if no value is negative, and no window holds only padding.
bool IgnoresZeros(const Editor& editor, const FlowNode& pool, Port source, const std::vector<int64_t>& pads) {
  if (!pool.Is(ops::kMaxPool) || !IsUnpadded(pool)) return false;
  const std::optional<FloatFunction> function = editor.FunctionOf(source.node);
  const std::vector<int64_t> sizes = pool.attrs.Ints("ksize");
  return (function == FloatFunction::kRelu || function == FloatFunction::kRelu6) &&
         std::max(pads[2], pads[3]) < sizes[1] && std::max(pads[4], pads[5]) < sizes[2];
}

void AbsorbPad(Editor& editor, int index) {
  const FlowNode& node = editor.node(index);
  const FlowNode& pad = editor.producer(node.inputs[0]);
  if (!editor.IsSound(node.inputs[0].node, ops::kPad) || editor.info(pad.inputs[0]).shape.size() <= 0) return;
  const std::optional<std::vector<int64_t>> pads = ConstantInts(editor, pad.inputs[1]);
  if (!pads || pads->size() != 8 || (*pads)[0] + (*pads)[1] + (*pads)[6] + (*pads)[7] != 0) return;
  if (IsUnpaddedConv(editor, index) || IgnoresZeros(editor, node, pad.inputs[0], *pads))
    editor.Fuse(index, Padded(node, pad.inputs[0], *pads));
}

void AbsorbBlocks(Editor& editor, int index) {
  const FlowNode& last = editor.node(index);
  const FlowNode& conv = editor.producer(last.inputs[0]);
  const std::vector<int64_t> ones(4, 1);
  if (!IsUnpaddedConv(editor, last.inputs[0].node) || editor.OnlyReader(last.inputs[0].node) != index ||
      conv.attrs.Ints("strides") != ones || conv.attrs.Ints("dilations") != ones)
    return;
  const FlowNode& first = editor.producer(conv.inputs[0]);
  if (!editor.IsSound(conv.inputs[0].node, ops::kSpaceToBatchND) || last.outputs[0].shape.size() <= 0) return;
  const auto block = ConstantInts(editor, first.inputs[1]);
  const auto pads = ConstantInts(editor, first.inputs[2]);
  const auto crops = ConstantInts(editor, last.inputs[2]);
  if (!block || !pads || !crops || block->size() != 2 || block != ConstantInts(editor, last.inputs[1])) return;
  std::vector<int64_t> net(8);
  for (int i = 0; i < 4; ++i) net[2 + i] = (*pads)[i] - (*crops)[i];
  if (std::ranges::min(net) < 0) return;
  Operation dilated = Padded(conv, first.inputs[0], net);
  dilated.attrs.Set("dilations", Attr::ListOf(std::vector<int64_t>{1, (*block)[0], (*block)[1], 1}));
  editor.Fuse(index, std::move(dilated));
}

}  // namespace

void AbsorbIntoWindows(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (editor.IsSound(i, ops::kBatchToSpaceND)) {
      AbsorbBlocks(editor, i);
    } else if (editor.IsSound(i, ops::kConv2D, ops::kDepthwiseConv2dNative, ops::kMaxPool)) {
      AbsorbPad(editor, i);
    }
  }
}

}  // namespace tensorctl
