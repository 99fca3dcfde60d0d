// "@Separable" stands for a fused depthwise convolution with the ones around it; see kernels/cpu/separable.h. It gives
// the channels' means as a second output if it `averages`.
#pragma once

#include <array>
#include <optional>

#include "kernels/common/window.h"
#include "lib/ops/fused/epilogue.h"

namespace tensorctl {

struct SeparableParameters : OpParameters {
  struct Stage {
    ConvShape shape;
    std::shared_ptr<const FusedParameters> fused;
  };

  std::string Describe() const override;

  // Expansion, depthwise and projection, in the order of their filters among the inputs.
  std::array<std::optional<Stage>, 3> stages;
  Shape shape;
  Shape mean_shape;
};

// Of a channels-last convolution over height and width, whose shapes are known and have been checked.
ConvShape StageShape(const AttrMap& attrs, bool is_depthwise, const Shape& image, const Shape& filter);

inline Shape ResultOf(const ConvShape& shape) {
  return {shape.batch, shape.height().output, shape.width().output, shape.filters};
}

}  // namespace tensorctl
