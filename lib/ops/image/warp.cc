// Projective transforms. [a0, a1, a2, b0, b1, b2, c0, c1] reads output pixel (x, y) from the input at
// (a0 x + a1 y + a2, b0 x + b1 y + b2) / (c0 x + c1 y + 1).
#include <cmath>

#include "lib/base/cast.h"
#include "lib/ops/image/resize.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

enum class Edge { kConstant, kNearest, kWrap, kReflect };

Edge EdgeOf(const AttrMap& attrs) {
  constexpr std::string_view kNames[] = {"CONSTANT", "NEAREST", "WRAP", "REFLECT"};
  const auto* found = std::ranges::find(kNames, attrs.String("fill_mode"));
  Require(found != std::end(kNames), "fill_mode is \"{}\", but must be CONSTANT, NEAREST, WRAP or REFLECT",
          attrs.String("fill_mode"));
  return static_cast<Edge>(found - kNames);
}

// Brings a coordinate inside the image, in TensorFlow's way: its wrapping counts periods one pixel short.
float Folded(float x, float extent, Edge edge) {
  if (edge == Edge::kConstant || (x >= 0 && x <= extent - 1)) return x;
  if (edge == Edge::kWrap && extent > 1) x -= extent * (std::trunc(x / (extent - 1)) - (x < 0 ? 1.0F : 0.0F));
  if (edge == Edge::kReflect) {
    x = std::fmod(x, 2 * extent);
    x = x < -extent ? x + 2 * extent : x < 0 ? -x - 1 : x >= extent ? 2 * extent - x - 1 : x;
  }
  return std::clamp(x, 0.0F, extent - 1);
}

void InferWarp(InferContext& c) {
  const Shape shape = ResizedShape(c, 2);
  const Shape transforms = c.ShapeOfRank(1, 2);
  Require(Compatible(transforms[1], 8) && (transforms[0] == 1 || Compatible(transforms[0], shape[0])),
          "transforms has shape {}, but must have 8 numbers for all images or for each", transforms);
  if (c.num_inputs() > 3) c.RequireScalar(3);
  c.set_shape(0, shape);
}

template <class T>
void WarpRow(const Tensor& images, int64_t image, const float* t, float y, Edge edge, bool nearest, T fill,
             std::span<T> out) {
  const int64_t channels = images.dim(3);
  const int64_t columns = images.dim(2);
  const auto height = static_cast<float>(images.dim(1));
  const auto width = static_cast<float>(images.dim(2));
  const T* pixels = images.data<T>() + image * images.shape().size(1, 4);
  for (int64_t column = 0; column * channels < std::ssize(out); ++column) {
    const auto x = static_cast<float>(column);
    const float depth = t[6] * x + t[7] * y + 1;
    const float from_x = Folded((t[0] * x + t[1] * y + t[2]) / depth, width, edge);
    const float from_y = Folded((t[3] * x + t[4] * y + t[5]) / depth, height, edge);
    // Null outside the image.
    const auto at = [&](float row, float place) -> const T* {
      const bool inside = depth != 0 && row >= 0 && row < height && place >= 0 && place < width;
      return inside ? pixels + (static_cast<int64_t>(row) * columns + static_cast<int64_t>(place)) * channels : nullptr;
    };
    T* const result = out.data() + column * channels;
    if (nearest || depth == 0) {
      const T* source = at(std::round(from_y), std::round(from_x));
      for (int64_t k = 0; k < channels; ++k) result[k] = source != nullptr ? source[k] : fill;
      continue;
    }
    const float left = std::floor(from_x);
    const float top = std::floor(from_y);
    const T* corners[] = {at(top, left), at(top, left + 1), at(top + 1, left), at(top + 1, left + 1)};
    for (int64_t k = 0; k < channels; ++k) {
      const auto value = [&](int corner) { return corners[corner] != nullptr ? corners[corner][k] : fill; };
      const auto along = [&](int first) {
        return (left + 1 - from_x) * value(first) + (from_x - left) * value(first + 1);
      };
      result[k] = (top + 1 - from_y) * along(0) + (from_y - top) * along(2);
    }
  }
}

Kernel WarpCpu(const PrepareContext& c) {
  const std::string& interpolation = c.attrs().String("interpolation");
  Require(interpolation == "NEAREST" || interpolation == "BILINEAR",
          "interpolation is \"{}\", but must be NEAREST or BILINEAR", interpolation);
  const DType work = SizeOf(c.dtype(0)) == 8 || (c.dtype(0) == DType::kInt32 && interpolation == "NEAREST")
                         ? DType::kFloat64
                         : DType::kFloat32;
  return [work, edge = EdgeOf(c.attrs()), nearest = interpolation == "NEAREST"](RunContext& r) {
    const Tensor images = Cast(r.input(0), work);
    const Tensor fill = Cast(Cast(r.num_inputs() > 3 ? r.input(3) : Tensor::Scalar(0.0F), r.input(0).dtype()), work);
    Tensor out = r.output(0).dtype() == work ? r.output(0) : Tensor(work, r.output(0).shape());
    const int64_t height = out.dim(1);
    const int64_t row_size = out.dim(2) * out.dim(3);
    ParallelFor(out.dim(0) * height, 30.0 * row_size, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const float* transform = r.input(1).data<float>() + row / height % r.input(1).dim(0) * 8;
        Dispatch<kFloats>(work, [&]<class T>() {
          WarpRow<T>(images, row / height, transform, static_cast<float>(row % height), edge, nearest, fill.scalar<T>(),
                     out.mutable_values<T>().subspan(row * row_size, row_size));
        });
      }
    });
    if (r.output(0).dtype() != work) CastElements(out, r.output(0));
  };
}

constexpr OpDef kOps[] = {
    {.name = "ImageProjectiveTransformV2",
     .inputs = "images: dtype; transforms: float32; output_shape: int32",
     .outputs = "transformed_images: dtype",
     .attrs = "dtype: {floats, index, uint8}; interpolation: string; fill_mode: string = 'CONSTANT'",
     .infer = InferWarp,
     .cpu = WarpCpu},
    {.name = "ImageProjectiveTransformV3",
     .inputs = "images: dtype; transforms: float32; output_shape: int32; fill_value: float32",
     .outputs = "transformed_images: dtype",
     .attrs = "dtype: {floats, index, uint8}; interpolation: string; fill_mode: string = 'CONSTANT'",
     .infer = InferWarp,
     .cpu = WarpCpu},
};

}  // namespace

std::span<const OpDef> WarpOps() { return kOps; }

}  // namespace tensorctl
