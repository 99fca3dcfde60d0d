//   Square(x), Pow(x, 2)     =>   x * x
//   Pow(x, 3)                =>   x * x * x
//   AddN(a, b)               =>   a + b
//   ClipByValue(x, lo, hi)   =>   Maximum(Minimum(x, hi), lo)
//   Softmax(x + 1e-9)        =>   Softmax(x)
#include <cmath>

#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

void SpellWithBinaryOps(Editor& editor, int index) {
  const FlowNode& node = editor.node(index);
  const std::vector<Port> in = node.inputs;
  const auto is_scalar = [&](int k) { return editor.info(in[k]).shape.rank() == 0; };
  const auto is_power = [&](float exponent) {
    return node.Is(ops::kPow) && is_scalar(1) && editor.ScalarAt(in[1]) == exponent;
  };
  // AddN and ClipByValue refuse shapes that would broadcast, so they go only once that has been checked.
  const auto is_known = [&](Port port) { return editor.info(port).shape.is_known(); };
  if (node.Is(ops::kSquare) || is_power(2)) {
    editor.Fuse(index, {ops::kMul, {in[0], in[0]}});
  } else if (is_power(3)) {
    editor.Fuse(index, {ops::kMul, {editor.Add(index, {ops::kMul, {in[0], in[0]}}), in[0]}});
  } else if (node.Is(ops::kAddN) && in.size() == 2 && std::ranges::all_of(in, is_known)) {
    editor.Fuse(index, {ops::kAddV2, in});
  } else if (node.Is(ops::kClipByValue) && is_scalar(1) && is_scalar(2)) {
    editor.Fuse(index, {ops::kMaximum, {editor.Add(index, {ops::kMinimum, {in[0], in[2]}}), in[1]}});
  }
}

// Transformers adds it to steer XLA. Softmax does not depend on an offset, and one this small rounds nothing away.
void DropTinyOffset(Editor& editor, int index) {
  const Port sum = editor.node(index).inputs[0];
  if (editor.FunctionOf(sum.node) != FloatFunction::kAdd) return;
  const std::vector<Port> terms = editor.producer(sum).inputs;
  if (editor.info(terms[1]).shape.rank() == 0 && std::abs(editor.ScalarAt(terms[1]).value_or(1)) <= 1e-8F)
    editor.Fuse(index, {ops::kSoftmax, {terms[0]}});
}

}  // namespace

void CanonicalizeArithmetic(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (editor.IsSound(i, ops::kSoftmax)) DropTinyOffset(editor, i);
    if (editor.IsSound(i, ops::kSquare, ops::kPow, ops::kAddN, ops::kClipByValue) &&
        editor.info({i, 0}).dtype == DType::kFloat32)
      SpellWithBinaryOps(editor, i);
  }
}

}  // namespace tensorctl
