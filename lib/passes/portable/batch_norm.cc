//   FusedBatchNorm(x, scale, offset, mean, variance)   =>   BiasAdd(x * factor, offset - mean * factor)
//
// A mean that is too large to merge is subtracted first, as TensorFlow does.
#include <cmath>

#include "lib/passes/channels.h"
#include "lib/passes/editor.h"
#include "lib/passes/offsets.h"

namespace tensorctl {
namespace {

bool IsFixed(Editor& editor, int index) {
  const FlowNode& node = editor.node(index);
  if (node.outputs[0].dtype != DType::kFloat32 || node.attrs.Bool("is_training")) return false;
  for (int k = 1; k < std::ssize(node.outputs); ++k) {
    if (editor.IsRead({index, k})) return false;
  }
  return std::all_of(node.inputs.begin() + 1, node.inputs.end(), [&](Port port) {
    return editor.ConstantAt(port) != nullptr && editor.info(port).dtype == DType::kFloat32;
  });
}

void DecomposeBatchNorm(Editor& editor, int index, const Shape& shape) {
  const FlowNode& node = editor.node(index);
  const auto input = [&](int k) { return editor.info(node.inputs[k]).value.Aligned(); };
  const auto [scale, offset, mean, variance] = std::array{input(1), input(2), input(3), input(4)};
  Tensor factor(DType::kFloat32, shape);
  Tensor shift(DType::kFloat32, shape);
  const float epsilon = node.attrs.Float("epsilon");
  bool merges_mean = true;
  for (int64_t c = 0; c < factor.size(); ++c) {
    factor.mutable_data<float>()[c] = scale.data<float>()[c] / std::sqrt(variance.data<float>()[c] + epsilon);
    const float scaled_mean = mean.data<float>()[c] * factor.data<float>()[c];
    merges_mean = merges_mean && IsMergeable(scaled_mean);
    shift.mutable_data<float>()[c] = offset.data<float>()[c] - scaled_mean;
  }
  Port x = node.inputs[0];
  if (!merges_mean) x = editor.Add(index, {ops::kSub, {x, editor.AddConstant(index, mean.Reshaped(shape))}});
  x = editor.Add(index, {ops::kMul, {x, editor.AddConstant(index, factor)}});
  const Port bias = editor.AddConstant(index, merges_mean ? shift : offset.Reshaped(shape));
  editor.Fuse(index, {shape.rank() == 1 ? ops::kBiasAdd : ops::kAddV2, {x, bias}});
}

}  // namespace

void DecomposeBatchNorms(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (!editor.IsSound(i, ops::kFusedBatchNormV3) || !IsFixed(editor, i)) continue;
    if (const std::optional<Shape> shape = PerChannelShape(editor.flow(), editor.node(i)))
      DecomposeBatchNorm(editor, i, *shape);
  }
}

}  // namespace tensorctl
