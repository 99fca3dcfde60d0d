// What the passes over fused convolutions ask of one.
#pragma once

#include <algorithm>
#include <optional>

#include "lib/ops/fused/separable.h"
#include "lib/passes/editor.h"

namespace tensorctl {

// Nothing unless the node is that op over height and width, with all its shapes known.
inline std::optional<ConvShape> GeometryOf(const Editor& editor, int index, OpHandle op) {
  if (!editor.IsSound(index, op)) return std::nullopt;
  const FlowNode& node = editor.node(index);
  const Shape& image = editor.info(node.inputs[0]).shape;
  if (image.rank() != 4 || image.size() <= 0 || node.outputs[0].shape.size() <= 0) return std::nullopt;
  return StageShape(node.attrs, node.Is(ops::kDepthwiseConv), image,
                    FilterShape(node, editor.info(node.inputs[1]).shape));
}

inline bool HasResidual(const FlowNode& node) { return node.attrs.Int("residuals") > 0; }

// An epilogue may have taken in a reshape.
inline bool KeepsItsShape(const FlowNode& node, const ConvShape& shape) {
  return node.outputs[0].shape == ResultOf(shape);
}

inline bool HasOneTap(const ConvShape& shape) {
  return shape.groups == 1 && std::ranges::all_of(shape.axes, [](const WindowAxis& axis) {
           return axis.taps == 1 && axis.pad_before == 0 && axis.output == CeilDiv(axis.input, axis.stride);
         });
}

inline bool IsPointwise(const std::optional<ConvShape>& shape) {
  return shape && HasOneTap(*shape) && shape->height().stride == 1 && shape->width().stride == 1;
}

}  // namespace tensorctl
