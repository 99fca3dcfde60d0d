//   @IntegerConv(PadV2(x, zero point), VALID)   =>   @IntegerConv(x, EXPLICIT)
#include "lib/passes/stored/integer_nodes.h"

namespace tensorctl {
namespace {

void AbsorbIntegerPad(Editor& editor, int index) {
  const FlowNode& node = editor.node(index);
  const Quantization& input = node.ParametersAs<IntegerParameters>()->inputs[0];
  const Port padded = BeforeIdentities(editor, node.inputs[0]);
  if (!input || node.attrs.String("padding") != "VALID" || !editor.IsSound(padded.node, ops::kPad, ops::kPadV2)) return;
  const std::vector<Port>& arguments = editor.producer(padded).inputs;
  const Tensor& amounts = editor.info(arguments[1]).value;
  const Tensor filler = arguments.size() > 2 ? editor.info(arguments[2]).value : Tensor::Scalar(0);
  if (!amounts || amounts.size() != 8 || !filler || filler.ToInt() != input.zero_point() ||
      editor.info(arguments[0]).shape.Slice(1).size() <= 0)
    return;
  const std::vector<int64_t> pads = amounts.ToInts();
  if (pads[0] + pads[1] + pads[6] + pads[7] != 0 || std::ranges::max(pads) > 1 << 20) return;
  Operation operation{{node.op->name}, {arguments[0], node.inputs[1]}, node.attrs, node.parameters};
  operation.attrs.Set("padding", std::string("EXPLICIT"));
  operation.attrs.Set("explicit_paddings", Attr::ListOf(pads));
  FuseStored(editor, index, std::move(operation));
}

}  // namespace

void AbsorbIntegerPadding(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (editor.IsSound(i, ops::kIntegerConv, ops::kIntegerDepthwiseConv)) AbsorbIntegerPad(editor, i);
  }
}

}  // namespace tensorctl
