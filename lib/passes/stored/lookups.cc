// A byte has 256 values, so whatever is computed from one of them and from single constants is a table. The same
// kernels fill it.
//
//   @IntegerBinary(x, @Lookup(x, logistic))   =>   @Lookup(x, @IntegerBinary(all bytes, logistic))
#include <numeric>

#include "lib/passes/stored/integer_nodes.h"

namespace tensorctl {
namespace {

Tensor AllBytes(DType dtype) {
  std::vector<uint8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  return Tensor::Vector(std::move(bytes)).Reinterpreted(dtype, {256});
}

bool IsByteLookup(const Editor& editor, int index) {
  return editor.IsSound(index, ops::kLookup) && SizeOf(editor.info(editor.node(index).inputs[0]).dtype) == 1;
}

void JoinLookup(Editor& editor, int index) {
  const FlowNode node = editor.node(index);
  const bool is_lookup = node.Is(ops::kLookup);
  std::optional<Port> source;
  std::vector<Tensor> operands;
  for (const Port input : std::span(node.inputs).first(is_lookup ? 1 : 2)) {
    const Port port = BeforeIdentities(editor, input);
    const TensorInfo& info = editor.info(port);
    if (!is_lookup && info.value && info.value.size() == 1) {
      operands.push_back(info.value.Reshaped({}));
      continue;
    }
    const bool is_table = IsByteLookup(editor, port.node);
    const Port origin = is_table ? BeforeIdentities(editor, editor.producer(port).inputs[0]) : port;
    if ((!is_table && (is_lookup || SizeOf(info.dtype) > 1)) || origin != source.value_or(origin)) return;
    source = origin;
    operands.push_back(is_table ? editor.info(editor.producer(port).inputs[1]).value : AllBytes(info.dtype));
  }
  if (!source || !editor.info(*source).shape.has_rank() ||
      editor.info(*source).shape.rank() != node.outputs[0].shape.rank())
    return;
  Operation on_all{{node.op->name}, node.inputs, node.attrs, node.parameters};
  for (size_t i = 0; i < operands.size(); ++i) on_all.inputs[i] = editor.AddConstant(index, operands[i]);
  FuseStored(editor, index, {ops::kLookup, {*source, editor.Add(index, std::move(on_all))}});
}

}  // namespace

void JoinLookups(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (editor.IsSound(i, ops::kLookup, ops::kIntegerBinary)) JoinLookup(editor, i);
  }
}

}  // namespace tensorctl
