// With the pass batch-norm before it, this folds a batch norm away. A run does not use it: it would copy mapped
// weights, and an epilogue scales for nothing.
//
//   BiasAdd(BiasAdd(Conv2D(x, w), b) * s, c)   =>   BiasAdd(Conv2D(x, w * s), b * s + c)
#include <cmath>

#include "lib/passes/channels.h"
#include "lib/passes/editor.h"
#include "lib/passes/offsets.h"

namespace tensorctl {
namespace {

// Null unless it is float32 and is in the file as it is.
Tensor StoredAt(const Editor& editor, Port port) {
  const Tensor* value = editor.ConstantAt(port);
  return value != nullptr && value->dtype() == DType::kFloat32 ? *value : Tensor();
}

// Whether the node has one use, its channels last, and stored weights or biases as its second input.
template <class... Ops>
bool IsLayer(Editor& editor, int index, Ops... ops) {
  return editor.IsSound(index, ops...) && editor.OnlyReader(index) != Editor::kNone &&
         !HasChannelsFirst(editor.node(index)) && StoredAt(editor, editor.node(index).inputs[1]);
}

bool IsMergeableAt(const Editor& editor, Port port) {
  const Tensor offsets = StoredAt(editor, port);
  return offsets && AreMergeable(offsets.Aligned().values<float>());
}

// The shape in which a scale per output channel broadcasts against the layer's weights.
Shape ScaleShape(const Editor& editor, const FlowNode& layer) {
  const Shape& weights = editor.info(layer.inputs[1]).shape;
  if (layer.Is(ops::kDepthwiseConv2dNative)) return weights.Slice(2);
  const bool has_channels_in_rows = layer.Is(ops::kConv2DBackpropInput, ops::kConv3DBackpropInputV2) ||
                                    (layer.Is(ops::kMatMul) && layer.attrs.Bool("transpose_b")) ||
                                    (layer.Is(ops::kBatchMatMulV2) && layer.attrs.Bool("adj_y"));
  return has_channels_in_rows ? Shape{weights[-2], 1} : weights.Slice(-1);
}

void FoldScale(Editor& editor, int index) {
  const std::vector<Port> in = editor.node(index).inputs;
  const int side = StoredAt(editor, in[0]) ? 0 : 1;
  const int before = in[1 - side].node;
  const bool has_bias = IsLayer(editor, before, ops::kBiasAdd);
  const int layer = has_bias ? editor.node(before).inputs[0].node : before;
  if (!StoredAt(editor, in[side]) ||
      !IsLayer(editor, layer, ops::kConv2D, ops::kConv3D, ops::kDepthwiseConv2dNative, ops::kConv2DBackpropInput,
               ops::kConv3DBackpropInputV2, ops::kMatMul, ops::kBatchMatMulV2))
    return;
  const Tensor scale = StoredAt(editor, in[side]).Aligned();
  const Shape shape = ScaleShape(editor, editor.node(layer));
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (scale.shape() != Shape{shape.size()} || !std::ranges::all_of(scale.values<float>(), is_finite)) return;

  std::optional<Port> bias;
  if (has_bias) {
    bias = editor.Add(before, {ops::kMul, {editor.node(before).inputs[1], in[side]}});
    if (!IsMergeableAt(editor, editor.node(before).inputs[1]) || !IsMergeableAt(editor, *bias)) return;
  }
  const Port factors = editor.AddConstant(layer, scale.Reshaped(shape));
  const Port weights = editor.Add(layer, {ops::kMul, {editor.node(layer).inputs[1], factors}});
  editor.Update(layer, [&](FlowNode& node) { node.inputs[1] = weights; });
  if (bias) {
    editor.Fuse(index, {ops::kBiasAdd, {{layer, 0}, *bias}});
  } else {
    editor.Forward(index, {layer, 0});
  }
}

void MergeBiases(Editor& editor, int index) {
  const std::vector<Port> outer = editor.node(index).inputs;
  if (HasChannelsFirst(editor.node(index)) || !IsLayer(editor, outer[0].node, ops::kBiasAdd)) return;
  const std::vector<Port> inner = editor.producer(outer[0]).inputs;
  if (IsMergeableAt(editor, inner[1]) && IsMergeableAt(editor, outer[1]))
    editor.Fuse(index, {ops::kBiasAdd, {inner[0], editor.Add(index, {ops::kAddV2, {inner[1], outer[1]}})}});
}

}  // namespace

void ScaleWeights(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (editor.FunctionOf(i) == FloatFunction::kMul) {
      FoldScale(editor, i);
    } else if (editor.IsSound(i, ops::kBiasAdd)) {
      MergeBiases(editor, i);
    }
  }
}

}  // namespace tensorctl
