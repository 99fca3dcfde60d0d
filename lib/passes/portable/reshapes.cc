//   Reshape(Squeeze(x))                    =>   Reshape(x), or x if it has that shape
//   BatchMatMulV2(x, constant [1, k, n])   =>   BatchMatMulV2(x, constant [k, n])
#include "lib/passes/views.h"

namespace tensorctl {
namespace {

// An identity that is still there has a place to keep.
bool IsReshape(const Editor& editor, int index) {
  return IsFixedView(editor, index) && !IsIdentity(editor.node(index));
}

void ShortenViews(Editor& editor, int index) {
  const Port input = editor.node(index).inputs[0];
  const Port source = IsReshape(editor, input.node) ? editor.producer(input).inputs[0] : input;
  const Shape shape = editor.info({index, 0}).shape;
  if (editor.info(source).shape == shape) {
    editor.Forward(index, source);
  } else if (source != input) {
    editor.Fuse(index, ReshapeOf(editor, index, source, shape));
  }
}

void DropBatchOfOne(Editor& editor, int index) {
  const std::vector<Port> in = editor.node(index).inputs;
  const Tensor* weights = editor.ConstantAt(in[1]);
  if (weights == nullptr || weights->rank() < 3 || weights->shape().Slice(0, -2).size() != 1 ||
      !editor.info(in[0]).shape.is_known() || editor.info(in[0]).shape.rank() < weights->rank() ||
      editor.info(in[0]).dtype != weights->dtype() || editor.info({index, 0}).dtype != weights->dtype())
    return;
  const Port matrix = editor.AddConstant(index, weights->Reshaped(weights->shape().Slice(-2)));
  editor.Fuse(index, {ops::kBatchMatMulV2, {in[0], matrix}, editor.node(index).attrs});
}

}  // namespace

void MergeReshapes(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (IsReshape(editor, i)) {
      ShortenViews(editor, i);
    } else if (editor.IsSound(i, ops::kBatchMatMulV2)) {
      DropBatchOfOne(editor, i);
    }
  }
}

}  // namespace tensorctl
