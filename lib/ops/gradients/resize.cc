// The gradients of resizing. A resize is linear, so its gradient is the same filters, transposed.
#include "lib/base/cast.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/image/resize_filters.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

// Of the forward resize.
ResizeAxis ResizedAxis(const PrepareContext& c, int axis) {
  return {c.output(0).shape[axis], c.shape(0)[axis], GridOf(c.attrs())};
}

void InferLikeOriginal(InferContext& c) {
  const Shape gradient = c.ShapeOfRank(0, 4);
  c.set_shape(0, MergeShapes(c.ShapeOfRank(1, 4), {gradient[0], kUnknownDim, kUnknownDim, gradient[3]},
                             "the batches and channels of original_image and grads"));
}

void InferResizeGradient(InferContext& c) {
  GridOf(c.attrs());
  InferLikeOriginal(c);
}

ResizeFilter Transposed(const ResizeFilter& filter, int64_t sources) {
  ResizeFilter transposed(sources);
  for (int64_t i = 0; i < std::ssize(filter); ++i) {
    for (const ResizeTap& tap : filter[i]) transposed[tap.source].push_back({i, tap.weight});
  }
  return transposed;
}

ResizeFilter LinearFilter(const ResizeAxis& axis) {
  ResizeFilter filter;
  for (const Between& between : LinearSources(axis))
    filter.push_back({{between.lower, 1 - between.fraction}, {between.upper, between.fraction}});
  return filter;
}

template <ResizeFilter (*kMake)(const ResizeAxis&)>
Kernel FilteredGradientCpu(const PrepareContext& c) {
  const auto filter = [&](int axis) { return Transposed(kMake(ResizedAxis(c, axis)), c.output(0).shape[axis]); };
  return [rows = filter(1), columns = filter(2)](RunContext& r) {
    Tensor& out = r.output(0);
    if (out.dtype() == DType::kFloat32) return ApplyFilters(r.input(0), rows, columns, out);
    Tensor sums(DType::kFloat32, out.shape());
    ApplyFilters(r.input(0), rows, columns, sums);
    CastElements(sums, out);
  };
}

void InferScalingGradient(InferContext& c) {
  SamplingKernelOf(c.attrs());
  for (int i : {2, 3}) MergeShapes(c.shape(i), {2}, "the shape of scale or translation and the one needed");
  InferLikeOriginal(c);
}

Kernel ScalingGradientCpu(const PrepareContext& c) {
  return [kernel = SamplingKernelOf(c.attrs()), antialias = c.attrs().Bool("antialias")](RunContext& r) {
    const auto filter = [&](int i) {
      const ResizeAxis axis{r.output(0).dim(i + 1), r.input(0).dim(i + 1)};
      return Transposed(
          SamplingFilter(kernel, antialias, axis, r.input(2).data<float>()[i], r.input(3).data<float>()[i]), axis.in);
    };
    ApplyFilters(r.input(0), filter(0), filter(1), r.output(0));
  };
}

void InferNearestGradient(InferContext& c) {
  GridOf(c.attrs());
  c.set_shape(0, ResizedShape(c, 1));
}

Kernel NearestGradientCpu(const PrepareContext& c) {
  return [rows = NearestSources(ResizedAxis(c, 1)), columns = NearestSources(ResizedAxis(c, 2))](RunContext& r) {
    Tensor& out = r.output(0);
    std::vector<int64_t> pixels;
    for (int64_t image = 0; image < out.dim(0); ++image) {
      for (const int64_t y : rows) {
        for (const int64_t x : columns) pixels.push_back((image * out.dim(1) + y) * out.dim(2) + x);
      }
    }
    ClearElements(out);
    ScatterRows(r.input(0), pixels, out.dim(3), cpu::Combine::kAdd, out);
  };
}

constexpr OpDef kOps[] = {
    {"ResizeBilinearGrad", "grads: float32; original_image: T", "output: T",
     "T: {floats}; align_corners: bool = false; half_pixel_centers: bool = false", InferResizeGradient,
     FilteredGradientCpu<LinearFilter>},
    {"ResizeBicubicGrad", "grads: float32; original_image: T", "output: T",
     "T: {float32, float64}; align_corners: bool = false; half_pixel_centers: bool = false", InferResizeGradient,
     FilteredGradientCpu<BicubicFilter>},
    {"ResizeNearestNeighborGrad", "grads: T; size: int32", "output: T",
     "T: {floats, uint8, int8, int32}; align_corners: bool = false; half_pixel_centers: bool = false",
     InferNearestGradient, NearestGradientCpu, kWidensHalves},
    {"ScaleAndTranslateGrad", "grads: T; original_image: T; scale: float32; translation: float32", "output: T",
     "T: {float32}; kernel_type: string = 'lanczos3'; antialias: bool = true", InferScalingGradient,
     ScalingGradientCpu},
};

}  // namespace

std::span<const OpDef> ResizeGradientOps() { return kOps; }

}  // namespace tensorctl
