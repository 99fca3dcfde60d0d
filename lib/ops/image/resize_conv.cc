// FusedResizeAndPadConv2D, which optimize_for_inference puts into graphs: its three steps, one after another.
#include "lib/base/cast.h"
#include "lib/ops/core/delegate.h"
#include "lib/ops/image/resize.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

Delegate Padding(const NodeContext& c) { return {c, "MirrorPad", {"mode"}}; }
Delegate Convolution(const NodeContext& c) { return {c, "Conv2D", {"strides", "padding"}}; }

void InferResizeAndConvolve(InferContext& c) {
  const Tensor* paddings = c.value(2);
  const TensorInfo padded = Padding(c).Infer(
      {{c.dtype(0), ResizedShape(c, 1)}, paddings != nullptr ? TensorInfo::OfValue(*paddings) : c.input(2)});
  c.set_shape(0, Convolution(c).Infer({padded, c.input(3)}).shape);
}

Kernel ResizeAndConvolveCpu(const PrepareContext& c) {
  const PixelGrid grid = c.attrs().Bool("resize_align_corners") ? PixelGrid::kAlignedCorners : PixelGrid::kTopLeft;
  return [grid, padding = Padding(c), convolution = Convolution(c)](RunContext& r) {
    const Tensor& images = r.input(0);
    const std::vector<int64_t> size = r.input(1).ToInts();
    Tensor resized(DType::kFloat32, {images.dim(0), size[0], size[1], images.dim(3)});
    ResizeBilinear(images, grid, resized);
    r.set_output(0, convolution.Run({padding.Run({Cast(resized, images.dtype()), r.input(2)}), r.input(3)}));
  };
}

constexpr OpDef kOps[] = {
    {.name = "FusedResizeAndPadConv2D",
     .inputs = "input: T; size: int32; paddings: int32; filter: T",
     .outputs = "output: T",
     .attrs = "T: {float16, float32, float64}; resize_align_corners: bool = false; mode: {'REFLECT', 'SYMMETRIC'}; "
              "strides: list(int); padding: {'SAME', 'VALID'}",
     .infer = InferResizeAndConvolve,
     .cpu = ResizeAndConvolveCpu,
     .traits = kWidensHalves},
};

}  // namespace

std::span<const OpDef> ResizeConvOps() { return kOps; }

}  // namespace tensorctl
