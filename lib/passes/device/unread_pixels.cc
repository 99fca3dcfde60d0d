// As between ResNet's stages.
//
//   @Conv<1x1, stride 2>(@Conv<stride 1>(x))   =>   @Conv<1x1, stride 1>(@Conv<stride 2>(x))
#include "lib/passes/device/conv_geometry.h"

namespace tensorctl {
namespace {

using Steps = std::array<int64_t, 2>;

Attr PerAxis(int64_t height, int64_t width) { return Attr::ListOf(std::vector<int64_t>{1, height, width, 1}); }

// The steps with which all readers skip over the node's pixels, if they all do so alike.
std::optional<Steps> CommonSteps(Editor& editor, int index) {
  if (editor.IsExposed(index)) return std::nullopt;
  std::optional<Steps> common;
  for (const int reader : editor.ReadersOf(index)) {
    const std::optional<ConvShape> shape = GeometryOf(editor, reader, ops::kFusedConv);
    if (!shape || !HasOneTap(*shape) || IsPointwise(shape)) return std::nullopt;
    const std::vector<Port>& inputs = editor.node(reader).inputs;
    const Steps steps = {shape->height().stride, shape->width().stride};
    if (inputs[0].node != index || inputs.back().node == index || steps != common.value_or(steps)) return std::nullopt;
    common = steps;
  }
  return common;
}

void Skip(Editor& editor, int index, const ConvShape& shape, Steps steps) {
  const Shape result = {shape.batch, CeilDiv(shape.height().output, steps[0]), CeilDiv(shape.width().output, steps[1]),
                        shape.filters};
  Port last = editor.node(index).inputs.back();
  if (HasResidual(editor.node(index))) {
    last = editor.Add(
        index,
        {ops::kMaxPool,
         {last},
         {{"ksize", PerAxis(1, 1)}, {"strides", PerAxis(steps[0], steps[1])}, {"padding", std::string("VALID")}}});
  }
  std::vector<int64_t> pads = {0, 0};
  for (const WindowAxis& axis : {shape.height(), shape.width()})
    pads.insert(pads.end(), {axis.pad_before, std::max<int64_t>(axis.reach() - axis.pad_before - axis.input, 0)});
  pads.insert(pads.end(), {0, 0});
  editor.Update(index, [&](FlowNode& node) {
    node.inputs.back() = last;
    node.attrs.Set("strides", PerAxis(shape.height().stride * steps[0], shape.width().stride * steps[1]));
    node.attrs.Set("padding", std::string("EXPLICIT"));
    node.attrs.Set("explicit_paddings", Attr::ListOf(pads));
    auto parameters = std::make_shared<FusedParameters>(*node.ParametersAs<FusedParameters>());
    parameters->shape = result;
    node.parameters = std::move(parameters);
    node.outputs[0].shape = result;
  });
}

}  // namespace

// From the last node back, so that a pointwise convolution that has taken steps passes them on.
void SkipUnreadPixels(Editor& editor) {
  constexpr int64_t kLargestStep = 1 << 15;
  for (int i = editor.size() - 1; i >= 0; --i) {
    const std::optional<ConvShape> shape = GeometryOf(editor, i, ops::kFusedConv);
    if (!shape || !KeepsItsShape(editor.node(i), *shape)) continue;
    const std::optional<Steps> steps = CommonSteps(editor, i);
    if (!steps || std::max({(*steps)[0], (*steps)[1], shape->height().stride, shape->width().stride}) > kLargestStep)
      continue;
    Skip(editor, i, *shape, *steps);
    for (const int reader : editor.ReadersOf(i)) {
      editor.Update(reader, [](FlowNode& node) {
        node.attrs.Set("strides", PerAxis(1, 1));
        node.attrs.Set("padding", std::string("VALID"));
        node.attrs.Set("explicit_paddings", AttrList());
      });
    }
  }
}

}  // namespace tensorctl
