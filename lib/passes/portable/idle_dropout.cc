// Dropout that keeps everything, as after `--set keep_prob=1`, draws no numbers.
//
//   x * Floor(1 + RandomUniform(Shape(x)))            =>   x * 1
//   Select(RandomUniform(Shape(x)) >= 0, x, 0)        =>   Select(true, x, 0)
#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

// The other operand of the node's only reader, if that is a scalar constant.
std::optional<float> OperandAfter(Editor& editor, int index) {
  const int reader = editor.OnlyReader(index);
  if (!editor.IsSound(reader) || editor.node(reader).inputs.size() != 2) return std::nullopt;
  const std::vector<Port>& inputs = editor.node(reader).inputs;
  const Port other = inputs[inputs[0].node == index ? 1 : 0];
  return editor.info(other).shape.rank() == 0 ? editor.ScalarAt(other) : std::nullopt;
}

// Whether the mask is applied to a tensor of its own shape, so that one number would do as well.
bool CanBeScalar(Editor& editor, int mask) {
  if (editor.IsSound(editor.OnlyReader(mask), ops::kCast)) mask = editor.OnlyReader(mask);
  const int reader = editor.OnlyReader(mask);
  if (!editor.IsSound(reader, ops::kMul, ops::kSelectV2)) return false;
  const std::vector<Port>& inputs = editor.node(reader).inputs;
  return editor.info(inputs[inputs[0].node == mask ? 1 : 0]).shape == editor.info({mask, 0}).shape;
}

void DropIfIdle(Editor& editor, int numbers) {
  const auto is_next = [&](OpHandle op, float operand) {
    return editor.IsSound(editor.OnlyReader(numbers), op) && OperandAfter(editor, numbers) == operand;
  };
  while (is_next(ops::kMul, 1) || is_next(ops::kAddV2, 0)) numbers = editor.OnlyReader(numbers);
  const bool is_floored =
      is_next(ops::kAddV2, 1) && editor.IsSound(editor.OnlyReader(editor.OnlyReader(numbers)), ops::kFloor);
  const bool is_compared =
      is_next(ops::kGreaterEqual, 0) && editor.node(editor.OnlyReader(numbers)).inputs[0].node == numbers;
  if (!is_floored && !is_compared) return;
  const int mask = is_floored ? editor.OnlyReader(editor.OnlyReader(numbers)) : editor.OnlyReader(numbers);
  if (!CanBeScalar(editor, mask)) return;
  const Port all = editor.AddConstant(mask, is_floored ? Tensor::Scalar(1.0F) : Tensor::Scalar(true));
  editor.ReplaceUses(mask, {&all, 1});
  if (const int cast = editor.OnlyReader(all.node); editor.IsSound(cast, ops::kCast)) {
    const Port one = editor.Add(cast, {ops::kCast, {all}, editor.node(cast).attrs});
    editor.ReplaceUses(cast, {&one, 1});
  }
}

}  // namespace

void DropIdleDropout(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (editor.IsSound(i, ops::kRandomUniform) && editor.info({i, 0}).dtype == DType::kFloat32) DropIfIdle(editor, i);
  }
}

}  // namespace tensorctl
