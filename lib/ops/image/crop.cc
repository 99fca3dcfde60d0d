// CropAndResize: boxes cut from a batch of images, each sampled on a grid of one size. And its gradient.
#include <cmath>

#include "lib/base/cast.h"
#include "lib/ops/image/resize.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

void InferCropAndResize(InferContext& c) {
  Shape shape = ResizedShape(c, 3);
  if (c.shape(1).size() == 0 && c.shape(2).size() == 0) {
    shape.Set(0, 0);
  } else {
    const Shape boxes = c.ShapeOfRank(1, 2);
    Require(Compatible(boxes[1], 4), "boxes has shape {}, but must be [n,4]", boxes);
    shape.Set(0, MergeDims(boxes[0], c.ShapeOfRank(2, 1)[0], "the numbers of boxes and box indices"));
  }
  c.set_shape(0, shape);
}

// Where a crop's pixels lie between two normalized coordinates. `lower` is negative outside the image.
void CropSources(float from, float to, int64_t extent, bool nearest, std::span<Between> sources) {
  Require(std::isfinite(from) && std::isfinite(to), "a box has the edges {} and {}, which are not finite", from, to);
  const auto last = static_cast<float>(extent - 1);
  const auto steps = static_cast<float>(sources.size() - 1);
  for (size_t i = 0; i < sources.size(); ++i) {
    float position =
        steps > 0 ? from * last + static_cast<float>(i) * ((to - from) * last / steps) : 0.5F * (from + to) * last;
    sources[i].lower = -1;
    if (!(position >= 0 && position <= last)) continue;
    if (nearest) position = std::round(position);
    sources[i] = {std::min(static_cast<int64_t>(position), extent - 1),
                  std::min(static_cast<int64_t>(std::ceil(position)), extent - 1), position - std::floor(position)};
  }
}

Kernel CropAndResizeCpu(const PrepareContext& c) {
  return [nearest = c.attrs().String("method") == "nearest",
          outside = c.attrs().Float("extrapolation_value")](RunContext& r) {
    const Tensor in = Cast(r.input(0), DType::kFloat32);
    Tensor& result = r.output(0);
    const int64_t channels = in.dim(3);
    const int64_t crop_size = result.shape().size(1, 4);
    ParallelFor(result.dim(0), 3.0 * crop_size, [&](int64_t begin, int64_t end) {
      std::vector<Between> rows(result.dim(1));
      std::vector<Between> columns(result.dim(2));
      std::vector<float> edges(2 * channels);
      for (int64_t i = begin; i < end; ++i) {
        const int32_t image = r.input(2).data<int32_t>()[i];
        Require(image >= 0 && image < in.dim(0), "box_ind[{}] is {}, outside [0, {})", i, image, in.dim(0));
        const float* box = r.input(1).data<float>() + 4 * i;
        CropSources(box[0], box[2], in.dim(1), nearest, rows);
        CropSources(box[1], box[3], in.dim(2), nearest, columns);
        const float* pixels = in.data<float>() + image * in.shape().size(1, 4);
        const int64_t in_row = in.dim(2) * channels;
        float* out = result.mutable_data<float>() + i * crop_size;
        for (const Between& y : rows) {
          for (const Between& x : columns) {
            const auto along = [&](int64_t row, float* to) {
              const float* from = pixels + row * in_row;
              Interpolate(from + x.lower * channels, from + x.upper * channels, x.fraction, channels, to);
            };
            if (y.lower < 0 || x.lower < 0) {
              std::fill_n(out, channels, outside);
            } else if (nearest) {
              std::copy_n(pixels + y.lower * in_row + x.lower * channels, channels, out);
            } else {
              along(y.lower, edges.data());
              along(y.upper, edges.data() + channels);
              Interpolate(edges.data(), edges.data() + channels, y.fraction, channels, out);
            }
            out += channels;
          }
        }
      }
    });
  };
}

void InferCropGradient(InferContext& c) {
  const Shape gradient = c.ShapeOfRank(0, 4);
  Require(Compatible(c.shape(1), {gradient[0], 4}) && Compatible(c.shape(2), {gradient[0]}),
          "boxes has shape {} and box_ind {}, but grads has {}", c.shape(1), c.shape(2), gradient);
  c.set_shape(0, MergeShapes(c.ShapeFromValue(3), {kUnknownDim, kUnknownDim, kUnknownDim, gradient[3]},
                             "image_size and the channels of grads"));
}

Kernel CropGradientCpu(const PrepareContext& c) {
  return [nearest = c.attrs().String("method") == "nearest"](RunContext& r) {
    Tensor sums = Tensor::Zeros(DType::kFloat32, r.output(0).shape());
    const int64_t channels = sums.dim(3);
    const auto* gradient = r.input(0).data<float>();
    std::vector<Between> rows(r.input(0).dim(1));
    std::vector<Between> columns(r.input(0).dim(2));
    for (int64_t i = 0; i < r.input(0).dim(0); ++i) {
      const int32_t image = r.input(2).data<int32_t>()[i];
      Require(image >= 0 && image < sums.dim(0), "box_ind[{}] is {}, outside [0, {})", i, image, sums.dim(0));
      const float* box = r.input(1).data<float>() + 4 * i;
      CropSources(box[0], box[2], sums.dim(1), nearest, rows);
      CropSources(box[1], box[3], sums.dim(2), nearest, columns);
      const auto add = [&](int64_t row, int64_t column, float weight) {
        float* to = sums.mutable_data<float>() + ((image * sums.dim(1) + row) * sums.dim(2) + column) * channels;
        for (int64_t k = 0; k < channels; ++k) to[k] += weight * gradient[k];
      };
      for (const Between& y : rows) {
        for (const Between& x : columns) {
          if (y.lower >= 0 && x.lower >= 0) {
            add(y.lower, x.lower, (1 - y.fraction) * (1 - x.fraction));
            add(y.lower, x.upper, (1 - y.fraction) * x.fraction);
            add(y.upper, x.lower, y.fraction * (1 - x.fraction));
            add(y.upper, x.upper, y.fraction * x.fraction);
          }
          gradient += channels;
        }
      }
    }
    CastElements(sums, r.output(0));
  };
}

constexpr OpDef kOps[] = {
    {.name = "CropAndResize",
     .inputs = "image: T; boxes: float32; box_ind: int32; crop_size: int32",
     .outputs = "crops: float32",
     .attrs = "T: {signed, uint8, uint16, float16, float32, float64}; method: {'bilinear', 'nearest'} = 'bilinear'; "
              "extrapolation_value: float = 0",
     .infer = InferCropAndResize,
     .cpu = CropAndResizeCpu},
    {.name = "CropAndResizeGradImage",
     .inputs = "grads: float32; boxes: float32; box_ind: int32; image_size: int32",
     .outputs = "output: T",
     .attrs = "T: {float16, float32, float64}; method: {'bilinear', 'nearest'} = 'bilinear'",
     .infer = InferCropGradient,
     .cpu = CropGradientCpu},
};

}  // namespace

std::span<const OpDef> CropOps() { return kOps; }

}  // namespace tensorctl
