// Also where a convolution along one axis is spelt with a height of 1, and these ops are outside that.
//
//   Conv2D(Pad(x), VALID)                       =>   Conv2D(x, EXPLICIT)
//   BatchToSpaceND(Conv2D(SpaceToBatchND(x)))   =>   Conv2D(x, dilations, EXPLICIT)
#include <algorithm>

#include "lib/passes/views.h"

namespace tensorctl {
namespace {

bool IsUnpadded(const FlowNode& node) {
  return node.attrs.String("data_format") == "NHWC" && node.attrs.String("padding") == "VALID";
}

bool IsUnpaddedConv(const Editor& editor, int index) {
  return editor.IsSound(index, ops::kConv2D, ops::kDepthwiseConv2dNative) && IsUnpadded(editor.node(index));
}

// A run comes back once it knows the shapes. A file never does, and its free dimensions are taken not to be 0.
bool HasElements(const Editor& editor, const Shape& shape) {
  return shape.size() > 0 || (editor.context().use == kExporting && shape.has_rank() && shape.size() != 0);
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

bool AddsOrDropsHeight(const Editor& editor, int index) {
  if (!editor.IsSound(index, ops::kExpandDims, ops::kSqueeze)) return false;
  const FlowNode& node = editor.node(index);
  const auto axes = node.Is(ops::kSqueeze) ? node.attrs.Ints("squeeze_dims") : ConstantInts(editor, node.inputs[1]);
  return axes == std::vector<int64_t>{1} || axes == std::vector<int64_t>{-3};
}

// The port, or what it was before a view that adds or drops a height of 1.
Port BeforeHeight(const Editor& editor, Port port) {
  if (!IsFixedView(editor, port.node) && !AddsOrDropsHeight(editor, port.node)) return port;
  const Port source = editor.producer(port).inputs[0];
  Shape line = editor.info(source).shape;
  Shape image = editor.info(port).shape;
  if (line.rank() > image.rank()) std::swap(line, image);
  if (line.rank() != 3) return port;
  line.Insert(1, 1);
  return line == image ? source : port;
}

Port WithHeight(Editor& editor, int beside, Port port) {
  Shape shape = editor.info(port).shape;
  if (shape.rank() != 3) return port;
  if (!shape.is_known())
    return editor.Add(beside, {ops::kExpandDims, {port, editor.AddConstant(beside, Tensor::Scalar(1))}});
  shape.Insert(1, 1);
  return Reshaped(editor, beside, port, shape);
}

Operation WithoutHeight(Editor& editor, int beside, Port port, const Shape& shape) {
  if (shape.is_known()) return ReshapeOf(editor, beside, port, shape);
  return {ops::kSqueeze, {port}, {{"squeeze_dims", AttrList{int64_t{1}}}}};
}

void AbsorbPad(Editor& editor, int index) {
  const FlowNode& node = editor.node(index);
  const Port padded = BeforeHeight(editor, node.inputs[0]);
  if (!editor.IsSound(padded.node, ops::kPad)) return;
  const Port source = editor.producer(padded).inputs[0];
  std::optional<std::vector<int64_t>> pads = ConstantInts(editor, editor.producer(padded).inputs[1]);
  if (!pads || !HasElements(editor, editor.info(source).shape)) return;
  if (pads->size() == 6) pads->insert(pads->begin() + 2, {0, 0});
  if (pads->size() != 8 || (*pads)[0] + (*pads)[1] + (*pads)[6] + (*pads)[7] != 0) return;
  if (!node.Is(ops::kMaxPool) && node.attrs.String("data_format") == "NHWC" &&
      node.attrs.String("padding") == "EXPLICIT") {
    std::ranges::transform(*pads, node.attrs.Ints("explicit_paddings"), pads->begin(), std::plus<>());
  } else if (!IsUnpaddedConv(editor, index) && !IgnoresZeros(editor, node, source, *pads)) {
    return;
  }
  const Port image = WithHeight(editor, index, source);
  editor.Fuse(index, Padded(editor.node(index), image, *pads));
}

void AbsorbBlocks(Editor& editor, int index) {
  const FlowNode last = editor.node(index);
  const int middle = BeforeHeight(editor, last.inputs[0]).node;
  if (!IsUnpaddedConv(editor, middle) || editor.OnlyReader(middle) == Editor::kNone ||
      editor.OnlyReader(last.inputs[0].node) != index)
    return;
  const FlowNode conv = editor.node(middle);
  const Port blocks = BeforeHeight(editor, conv.inputs[0]);
  const std::vector<int64_t> ones(4, 1);
  if (conv.attrs.Ints("strides") != ones || conv.attrs.Ints("dilations") != ones ||
      !editor.IsSound(blocks.node, ops::kSpaceToBatchND) || !HasElements(editor, last.outputs[0].shape))
    return;
  const std::vector<Port> first = editor.producer(blocks).inputs;
  const int rank = last.outputs[0].shape.rank();
  auto block = ConstantInts(editor, first[1]);
  const auto pads = ConstantInts(editor, first[2]);
  const auto crops = ConstantInts(editor, last.inputs[2]);
  if (!block || !pads || !crops || std::ssize(*block) != rank - 2 || block != ConstantInts(editor, last.inputs[1]) ||
      editor.info(first[0]).shape.rank() != rank || !HasElements(editor, editor.info(first[0]).shape))
    return;
  std::vector<int64_t> net(8);
  for (size_t i = 0; i < pads->size(); ++i) net[6 - pads->size() + i] = (*pads)[i] - (*crops)[i];
  if (std::ranges::min(net) < 0) return;
  Operation dilated = Padded(conv, WithHeight(editor, index, first[0]), net);
  dilated.attrs.Set("dilations",
                    Attr::ListOf(std::vector<int64_t>{1, rank == 4 ? block->front() : 1, block->back(), 1}));
  const int fused = rank == 4 ? index : editor.Add(middle, dilated).node;
  editor.Fuse(index, rank == 4 ? std::move(dilated) : WithoutHeight(editor, index, {fused, 0}, last.outputs[0].shape));
  if (editor.IsSound(fused, ops::kConv2D, ops::kDepthwiseConv2dNative)) AbsorbPad(editor, fused);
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
