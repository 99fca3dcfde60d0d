//   Tanh(BiasAdd(x, b))   =>   @Elementwise<tanh>(@Elementwise<add>(x, b))
#include "lib/passes/device/float_programs.h"

#include "lib/ops/fused/elementwise.h"
#include "lib/passes/channels.h"
#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

void Become(Editor& editor, int index, FloatFunction function, std::vector<Port> arguments) {
  editor.Fuse(
      index,
      {ops::kElementwise, std::move(arguments), {}, std::make_shared<ElementwiseParameters>(ProgramFor(function))});
}

// It refuses shapes that would broadcast, so it goes only once that has been checked.
void LowerBiasAdd(Editor& editor, int index) {
  const std::vector<Port> in = editor.node(index).inputs;
  const std::optional<Shape> shape = PerChannelShape(editor.flow(), editor.node(index));
  if (!shape || !editor.info(in[1]).shape.is_known()) return;
  if (shape->rank() == 1) return Become(editor, index, FloatFunction::kAdd, in);
  if (const Tensor* bias = editor.ConstantAt(in[1]))
    Become(editor, index, FloatFunction::kAdd, {in[0], editor.AddConstant(index, bias->Reshaped(*shape))});
}

}  // namespace

bool BecomesFloatProgram(const OpDef& op) {
  const OpNode node{.op = &op};
  return op.function || node.Is(ops::kLeakyRelu, ops::kBiasAdd, ops::kSquare, ops::kAddN, ops::kClipByValue);
}

void LowerToFloatPrograms(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    const FlowNode& node = editor.node(i);
    if (!editor.IsSound(i) || node.outputs.empty() || node.outputs[0].dtype != DType::kFloat32) continue;
    if (node.op->function) {
      Become(editor, i, *node.op->function, node.inputs);
    } else if (node.Is(ops::kLeakyRelu)) {
      const Port x = node.inputs[0];
      Become(editor, i, FloatFunction::kLeaky, {x, editor.AddConstant(i, Tensor::Scalar(node.attrs.Float("alpha")))});
    } else if (node.Is(ops::kBiasAdd)) {
      LowerBiasAdd(editor, i);
    }
  }
}

}  // namespace tensorctl
