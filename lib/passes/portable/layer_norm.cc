// Keras 2 spells layer norm as a batch norm in training mode, with one channel for each row. Other spellings are
// arithmetic on means already, and the pass `rows` runs any of those as one kernel.
//
//   FusedBatchNorm(x [1, rows, columns, 1], 1, 0)   =>   d * Rsqrt(Mean(d * d) + epsilon), for d = x - Mean(x)
#include <algorithm>

#include "lib/passes/channels.h"
#include "lib/passes/views.h"

namespace tensorctl {
namespace {

bool IsAll(const Editor& editor, Port port, float value) {
  const Tensor* constant = editor.ConstantAt(port);
  return constant != nullptr && constant->dtype() == DType::kFloat32 &&
         std::ranges::count(constant->Aligned().values<float>(), value) == constant->size();
}

bool NormalizesRows(Editor& editor, int index) {
  const FlowNode& node = editor.node(index);
  for (int k = 1; k < std::ssize(node.outputs); ++k) {
    if (editor.IsRead({index, k})) return false;
  }
  const TensorInfo& x = editor.info(node.inputs[0]);
  return node.attrs.Bool("is_training") && HasChannelsFirst(node) && x.dtype == DType::kFloat32 && x.shape.size() > 0 &&
         x.shape[0] == 1 && IsAll(editor, node.inputs[1], 1) && IsAll(editor, node.inputs[2], 0);
}

void SpellWithMeans(Editor& editor, int index) {
  const FlowNode node = editor.node(index);
  const Shape shape = node.outputs[0].shape;
  const int64_t columns = shape.Slice(2).size();
  // In the shape that the scale and offset after it have, so that no reshape comes between.
  const Port given =
      IsFixedView(editor, node.inputs[0].node) ? editor.producer(node.inputs[0]).inputs[0] : node.inputs[0];
  const bool has_rows = editor.info(given).shape.rank() > 0 && editor.info(given).shape[-1] == columns;
  const Port x = has_rows ? given : Reshaped(editor, index, given, {shape[1], columns});
  const Port last_axis = editor.AddConstant(index, Tensor::Scalar(-1));
  const auto mean = [&](Port of) { return editor.Add(index, {ops::kMean, {of, last_axis}, {{"keep_dims", true}}}); };
  const Port deviation = editor.Add(index, {ops::kSub, {x, mean(x)}});
  const Port variance = mean(editor.Add(index, {ops::kMul, {deviation, deviation}}));
  const Port epsilon = editor.AddConstant(index, Tensor::Scalar(node.attrs.Float("epsilon")));
  const Port factor = editor.Add(index, {ops::kRsqrt, {editor.Add(index, {ops::kAddV2, {variance, epsilon}})}});
  editor.Fuse(index, ReshapeOf(editor, index, editor.Add(index, {ops::kMul, {deviation, factor}}), shape));
}

}  // namespace

void CanonicalizeLayerNorms(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (editor.IsSound(i, ops::kFusedBatchNormV3) && NormalizesRows(editor, i)) SpellWithMeans(editor, i);
  }
}

}  // namespace tensorctl
