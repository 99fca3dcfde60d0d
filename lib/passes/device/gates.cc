//   @Conv<1x1>(image * gate, w)   =>   @GatedConv(image, w, gate)
#include "lib/passes/device/conv_geometry.h"

namespace tensorctl {

void FuseGates(Editor& editor) {
  for (int i = 0; i < editor.size(); ++i) {
    const std::optional<ConvShape> shape = GeometryOf(editor, i, ops::kFusedConv);
    if (!IsPointwise(shape)) continue;
    const FlowNode& node = editor.node(i);
    const FlowNode& scaled = editor.producer(node.inputs[0]);
    if (editor.FunctionOf(node.inputs[0].node) != FloatFunction::kMul || editor.OnlyReader(node.inputs[0].node) != i)
      continue;
    const auto is_gate = [&](Port port) {
      return editor.info(port).shape == Shape{shape->batch, 1, 1, shape->channels};
    };
    const int gate = is_gate(scaled.inputs[1]) ? 1 : 0;
    const Port image = scaled.inputs[1 - gate];
    if (!is_gate(scaled.inputs[gate]) || editor.info(image).shape != scaled.outputs[0].shape) continue;
    std::vector<Port> inputs = node.inputs;
    inputs[0] = image;
    inputs.insert(inputs.begin() + 2, scaled.inputs[gate]);
    editor.Fuse(i, {ops::kGatedConv, std::move(inputs), node.attrs, node.parameters});
  }
}

}  // namespace tensorctl
