// TensorFlow has its own dtypes for quantized values, and none of 16 bits that these ops take.
//
//   Bitcast(UniformQuantize(x, scales, zero points))   =>   @Quantize<scales, zero points>(x)
//   UniformDequantize(Bitcast(x), ...)                 =>   @Dequantize<...>(x)
#include "lib/passes/stored/integer_nodes.h"

namespace tensorctl {
namespace {

// Nothing unless the node has LiteRT's arithmetic, and constants whose zero points are values of `dtype`.
std::optional<Quantization> StatedQuantization(const Editor& editor, int index, DType dtype) {
  const FlowNode& node = editor.node(index);
  const Tensor& scales = editor.info(node.inputs[1]).value;
  const Tensor& zero_points = editor.info(node.inputs[2]).value;
  const IntegerRange range = IntegerRangeOf(dtype);
  if (!ArithmeticOf(node) || !scales || !zero_points || scales.size() == 0 ||
      node.attrs.Int("quantization_min_val") != range.lowest || node.attrs.Int("quantization_max_val") != range.highest)
    return std::nullopt;
  Quantization quantization = UniformQuantization(node, scales, zero_points);
  const auto fits = [&](int32_t zero_point) {
    return SizeOf(dtype) > 1 ? zero_point == 0 || (dtype == DType::kInt16 && std::abs(zero_point) <= 255)
                             : range.lowest <= zero_point && zero_point <= range.highest;
  };
  return std::ranges::all_of(quantization.zero_points, fits) ? std::optional(std::move(quantization)) : std::nullopt;
}

bool IsCastBetween(const Editor& editor, int index, DType from, DType to) {
  return editor.IsSound(index, ops::kCast) && editor.info(editor.node(index).inputs[0]).dtype == from &&
         editor.node(index).outputs[0].dtype == to;
}

// The input of a Bitcast between a quantized dtype and its plain one.
std::optional<Port> BeforeBitcast(const Editor& editor, int index) {
  if (!editor.IsSound(index, ops::kBitcast)) return std::nullopt;
  const Port input = editor.node(index).inputs[0];
  const bool keeps_values = StorageType(editor.info(input).dtype) == StorageType(editor.node(index).outputs[0].dtype);
  return keeps_values ? std::optional(input) : std::nullopt;
}

void TypeQuantize(Editor& editor, int last) {
  const DType dtype = editor.node(last).outputs[0].dtype;
  const bool is_narrowed = IsCastBetween(editor, last, DType::kInt32, DType::kInt16);
  const std::optional<Port> source = BeforeBitcast(editor, is_narrowed ? editor.node(last).inputs[0].node : last);
  if (!source || !kInts.contains(dtype) || !editor.IsSound(source->node, ops::kUniformQuantize)) return;
  std::optional<Quantization> quantization = StatedQuantization(editor, source->node, dtype);
  if (!quantization) return;
  auto parameters = std::make_shared<IntegerParameters>();
  parameters->arithmetic = *ArithmeticOf(editor.producer(*source));
  parameters->output = std::move(*quantization);
  parameters->range = IntegerRangeOf(dtype);
  FuseStored(editor, last, {ops::kQuantize, {editor.producer(*source).inputs[0]}, {{"out_type", dtype}}, parameters});
}

void TypeDequantize(Editor& editor, int index) {
  std::optional<Port> source = BeforeBitcast(editor, editor.node(index).inputs[0].node);
  if (!source || !kInts.contains(editor.info(*source).dtype)) return;
  if (IsCastBetween(editor, source->node, DType::kInt16, DType::kInt32)) source = editor.producer(*source).inputs[0];
  std::optional<Quantization> quantization = StatedQuantization(editor, index, editor.info(*source).dtype);
  if (!quantization) return;
  auto parameters = std::make_shared<IntegerParameters>();
  parameters->arithmetic = *ArithmeticOf(editor.node(index));
  parameters->inputs = {std::move(*quantization)};
  FuseStored(editor, index, {ops::kDequantize, {*source}, {}, parameters});
}

}  // namespace

void TypeQuantizedTensors(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (editor.IsSound(i, ops::kBitcast, ops::kCast)) TypeQuantize(editor, i);
    if (editor.IsSound(i, ops::kUniformDequantize)) TypeDequantize(editor, i);
  }
}

}  // namespace tensorctl
