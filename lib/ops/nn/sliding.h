// How convolutions and pools read their attributes. Inference and kernels get their geometry from here.
#pragma once

#include <string>
#include <vector>

#include "kernels/common/window.h"
#include "lib/ops/op.h"

namespace tensorctl {

// The rank of an op's images, and where their channels are.
struct ImageFormat {
  int rank = 4;
  bool channels_first = false;

  ImageFormat(const AttrMap& attrs, int rank);

  int spatial_rank() const { return rank - 2; }
  int channel_axis() const { return channels_first ? 1 : rank - 1; }
  int SpatialAxis(int index) const { return index + (channels_first ? 2 : 1); }

  // From a list with an entry per axis. Those of the batch and channels must be 1.
  std::vector<int64_t> Spatial(const std::vector<int64_t>& per_axis, std::string_view name) const;
  // In this format, from the window's output extents.
  Shape OutputShape(const Window& window, int64_t channels) const;
};

// Takes the padding and dilations from `attrs`. What follows from an unknown dimension is kUnknownDim.
Window SlideWindow(const AttrMap& attrs, const ImageFormat& format, const Shape& image,
                   const std::vector<int64_t>& taps, const std::vector<int64_t>& strides);

// A kernel that sees its image, input number `image`, and its output 0 with their channels last.
using ImageKernel = std::function<void(RunContext&, const Tensor& image, Tensor& out)>;
Kernel WithChannelsLast(const PrepareContext& c, const ImageFormat& format, int image, ImageKernel kernel);

}  // namespace tensorctl
