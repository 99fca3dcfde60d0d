// Convolutions, pools and matmuls, as both targets need to see them.
#pragma once

#include <optional>

#include "lib/export/node_view.h"

namespace tensorctl::exporter {

// Of an op whose channels are last. Each list has an entry for each spatial axis.
struct WindowGeometry {
  Ints taps;
  Ints strides;
  Ints dilations;
  bool is_same = false;
  // Those before, then those after. Nothing if they depend on a size that is not known.
  std::optional<Ints> pads;

  int rank() const { return static_cast<int>(taps.size()); }
  int64_t span(int axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  std::optional<Ints> SamePads(const Shape& image) const;
};

// `image` is what the window slides over, which for a transposed convolution is its result. A pool has no filter.
WindowGeometry GeometryOf(const NodeView& view, const Shape& image, const Shape* filter = nullptr);

// The node that adds a constant for each channel to this one's result, which nothing else reads.
struct BiasAfter {
  NodeView node;
  Tensor bias;
};
std::optional<BiasAfter> FindBiasAfter(const NodeView& view);

// If its size is a whole multiple of its input's, as in an upsampling layer: the two factors.
std::optional<Ints> UpsamplingFactors(const NodeView& resize);

}  // namespace tensorctl::exporter
