// Which pixels a resize reads along one axis, and with what weights. Positions are computed in float32, as TensorFlow
// does, since their rounding decides which pixels are read.
#pragma once

#include <algorithm>
#include <vector>

#include "lib/ops/image/resize.h"

namespace tensorctl {

PixelGrid GridOf(const AttrMap& attrs);

// One axis, before and after.
struct ResizeAxis {
  int64_t in;
  int64_t out;
  PixelGrid grid;

  float scale() const {
    const int64_t ends = grid == PixelGrid::kAlignedCorners && out > 1 ? 1 : 0;
    return static_cast<float>(in - ends) / static_cast<float>(out - ends);
  }
  float Source(int64_t i) const {
    const auto position = static_cast<float>(i);
    return grid == PixelGrid::kHalfPixelCenters ? (position + 0.5F) * scale() - 0.5F : position * scale();
  }
  int64_t Clamped(int64_t i) const { return std::clamp<int64_t>(i, 0, in - 1); }
};

std::vector<int64_t> NearestSources(const ResizeAxis& axis);
std::vector<Between> LinearSources(const ResizeAxis& axis);

// For each output position along an axis, the input positions that it is a weighted sum of.
struct ResizeTap {
  int64_t source;
  float weight;
};
using ResizeFilter = std::vector<std::vector<ResizeTap>>;

ResizeFilter BicubicFilter(const ResizeAxis& axis);
ResizeFilter AreaFilter(const ResizeAxis& axis);

struct SamplingKernel {
  std::string_view name;
  float radius;
  float (*weight)(float distance);
};

const SamplingKernel& SamplingKernelOf(const AttrMap& attrs);
ResizeFilter SamplingFilter(const SamplingKernel& kernel, bool antialias, const ResizeAxis& axis, float scale,
                            float translation);

// `result` is float32.
void ApplyFilters(const Tensor& images, const ResizeFilter& rows, const ResizeFilter& columns, Tensor& result);

}  // namespace tensorctl
