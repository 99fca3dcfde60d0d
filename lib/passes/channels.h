#pragma once

#include <optional>

#include "lib/analysis/flow.h"

namespace tensorctl {

inline bool HasChannelsFirst(const FlowNode& node) {
  const auto* format = node.attrs.FindAs<std::string>("data_format");
  return format != nullptr && format->starts_with("NC");
}

// The shape that broadcasts a value per channel over the node's first input, if the channels are known.
inline std::optional<Shape> PerChannelShape(const Flow& flow, const FlowNode& node) {
  const Shape& shape = flow.info(node.inputs[0]).shape;
  const int axis = HasChannelsFirst(node) ? 1 : shape.rank() - 1;
  if (!shape.has_rank() || shape[axis] == kUnknownDim) return std::nullopt;
  Shape result(std::vector<int64_t>(shape.rank() - axis, 1));
  result.Set(0, shape[axis]);
  return result;
}

}  // namespace tensorctl
