// "@Separable" stands for a fused depthwise convolution with the ones around it; see kernels/cpu/separable.h. It keeps
// the attributes of each as those of a function, and gives the channels' means as a second output if it `averages`.
#pragma once

#include "kernels/common/window.h"
#include "lib/graph/attr.h"

namespace tensorctl {

inline constexpr std::string_view kSeparableOp = "@Separable";
// The attributes that hold the stages, in the order of their filters among the inputs.
inline constexpr std::string_view kSeparableStages[] = {"expand", "depthwise", "project"};

// Of a channels-last convolution over height and width, whose shapes are known and have been checked.
ConvShape StageShape(const AttrMap& attrs, bool is_depthwise, const Shape& image, const Shape& filter);

inline Shape ResultOf(const ConvShape& shape) {
  return {shape.batch, shape.height().output, shape.width().output, shape.filters};
}

}  // namespace tensorctl
