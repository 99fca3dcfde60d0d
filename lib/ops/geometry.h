// What the ops' CPU kernels make of their attributes and shapes, for another device's kernels to share.
// Each function is in the file of its op.
#pragma once

#include <vector>

#include "kernels/common/labels.h"
#include "kernels/common/window.h"
#include "lib/ops/image/resize.h"
#include "lib/ops/nn/sliding.h"

namespace tensorctl {

// For a transposed convolution, these are of the forward one whose input is its result.
ImageFormat ConvolutionFormat(const NodeContext& c);
ConvShape ConvolutionShape(const PrepareContext& c);

ImageFormat PoolFormat(const NodeContext& c);
Window PoolWindow(const PrepareContext& c);

struct LabelledMatMul {
  std::vector<LabelledShape> inputs;
  LabelledShape output;
  std::vector<int64_t> extents;  // By label.
};
LabelledMatMul LabelMatMul(const PrepareContext& c);

// params is [batch..., outer..., axis, inner...] and indices [batch..., picks...].
struct GatherAxes {
  int batch_rank;
  int axis;
};
GatherAxes GatherAxesOf(const PrepareContext& c);

// Neighbouring reduced axes are one pass, from [outer, length, inner] to [outer, inner]. The last axes come first.
struct ReductionPass {
  int64_t length;
  int64_t inner;
};
std::vector<ReductionPass> ReductionPasses(const PrepareContext& c);

// For ResizeBilinear and ResizeNearestNeighbor: where each output position along axis 1 or 2 lies in the input.
std::vector<Between> ResizeSources(const PrepareContext& c, int axis);

}  // namespace tensorctl
