// Image resizing.
#include "lib/ops/image/resize.h"

#include <cstring>

#include "lib/base/cast.h"
#include "lib/ops/geometry.h"
#include "lib/ops/image/resize_filters.h"

namespace tensorctl {
namespace {

ResizeAxis AxisOf(const PrepareContext& c, int axis) {
  return {c.shape(0)[axis], c.output(0).shape[axis], GridOf(c.attrs())};
}

void InferResize(InferContext& c) {
  GridOf(c.attrs());
  c.set_shape(0, ResizedShape(c, 1));
}

// kBytes is 0 for a size that only the run knows. A fixed one makes the copy a move or two.
template <size_t kBytes>
void GatherPixels(const std::byte* from, std::span<const int64_t> columns, size_t bytes, std::byte* to) {
  const size_t step = kBytes != 0 ? kBytes : bytes;
  for (size_t x = 0; x < columns.size(); ++x) std::memcpy(to + x * step, from + columns[x] * step, step);
}

Kernel NearestCpu(const PrepareContext& c) {
  return [rows = NearestSources(AxisOf(c, 1)), columns = NearestSources(AxisOf(c, 2))](RunContext& r) {
    const Tensor& in = r.input(0);
    std::byte* out = r.output(0).mutable_bytes();
    const size_t pixel = in.dim(3) * in.element_size();
    const size_t in_row = in.dim(2) * pixel;
    const size_t out_row = columns.size() * pixel;
    const int64_t height = std::ssize(rows);
    const auto gather = pixel == 3    ? GatherPixels<3>
                        : pixel == 4  ? GatherPixels<4>
                        : pixel == 12 ? GatherPixels<12>
                                      : GatherPixels<0>;
    ParallelFor(in.dim(0) * height, out_row / 8.0 + columns.size(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t y = row % height;
        std::byte* to = out + row * out_row;
        if (row > begin && y > 0 && rows[y] == rows[y - 1]) {
          std::memcpy(to, to - out_row, out_row);
        } else {
          gather(in.bytes() + (row / height * in.dim(1) + rows[y]) * in_row, columns, pixel, to);
        }
      }
    });
  };
}

// kChannels is 0 for a number that only the run knows.
template <class T, int kChannels>
void InterpolateRow(const std::byte* row, std::span<const Between> columns, int64_t any_channels, float* out) {
  const int64_t channels = kChannels != 0 ? kChannels : any_channels;
  const T* pixels = reinterpret_cast<const T*>(row);
  for (const Between& column : columns) {
    Interpolate(pixels + column.lower * channels, pixels + column.upper * channels, column.fraction, channels, out);
    out += channels;
  }
}

template <class T>
auto RowInterpolator(int64_t channels) {
  return channels == 1 ? InterpolateRow<T, 1> : channels == 3 ? InterpolateRow<T, 3> : InterpolateRow<T, 0>;
}

Kernel BilinearCpu(const PrepareContext& c) {
  return [grid = GridOf(c.attrs())](RunContext& r) { ResizeBilinear(r.input(0), grid, r.output(0)); };
}

template <ResizeFilter (*kMake)(const ResizeAxis&)>
Kernel FilteredCpu(const PrepareContext& c) {
  return [rows = kMake(AxisOf(c, 1)), columns = kMake(AxisOf(c, 2))](RunContext& r) {
    ApplyFilters(r.input(0), rows, columns, r.output(0));
  };
}

void InferScaleAndTranslate(InferContext& c) {
  SamplingKernelOf(c.attrs());
  for (int i : {2, 3}) MergeShapes(c.shape(i), {2}, "the shape of scale or translation and the one needed");
  c.set_shape(0, ResizedShape(c, 1));
}

Kernel ScaleAndTranslateCpu(const PrepareContext& c) {
  return [kernel = SamplingKernelOf(c.attrs()), antialias = c.attrs().Bool("antialias")](RunContext& r) {
    const auto filter = [&](int i) {
      return SamplingFilter(kernel, antialias, {r.input(0).dim(i + 1), r.output(0).dim(i + 1)},
                            r.input(2).data<float>()[i], r.input(3).data<float>()[i]);
    };
    ApplyFilters(r.input(0), filter(0), filter(1), r.output(0));
  };
}

}  // namespace

Shape ResizedShape(const InferContext& c, int size_input) {
  Shape shape = c.ShapeOfRank(0, 4);
  Require(shape[1] != 0 && shape[2] != 0, "the images have shape {}, and so no pixels", shape);
  Require(Compatible(c.shape(size_input), {2}), "{} has shape {}, but must hold a height and a width",
          c.InputName(size_input), c.shape(size_input));
  const Shape size = c.ShapeFromValue(size_input);
  Require(size.size() != 0, "the new size is {}, but must be positive", size);
  shape.Set(1, size[0]);
  shape.Set(2, size[1]);
  return shape;
}

// Each input row is interpolated to the new width once, and serves every output row that lies beside it.
void ResizeBilinear(const Tensor& images, PixelGrid grid, Tensor& out) {
  if (images.shape() == out.shape()) return CastElements(images, out);
  const bool is_bytes = images.dtype() == DType::kUInt8;
  const Tensor in = is_bytes ? images : Cast(images, DType::kFloat32);
  const int64_t channels = in.dim(3);
  const auto interpolate_row = is_bytes ? RowInterpolator<uint8_t>(channels) : RowInterpolator<float>(channels);
  const std::vector<Between> rows = LinearSources({in.dim(1), out.dim(1), grid});
  const std::vector<Between> columns = LinearSources({in.dim(2), out.dim(2), grid});
  const int64_t in_row_bytes = in.dim(2) * channels * in.element_size();
  const int64_t out_row = out.dim(2) * channels;
  ParallelFor(out.dim(0) * out.dim(1), 2.0 * out_row, [&](int64_t begin, int64_t end) {
    Tensor cache(DType::kFloat32, {2, out_row});
    int64_t cached[2] = {-1, -1};
    const auto widened = [&](int64_t row) {
      float* slot = cache.mutable_data<float>() + row % 2 * out_row;
      if (cached[row % 2] != row) interpolate_row(in.bytes() + row * in_row_bytes, columns, channels, slot);
      cached[row % 2] = row;
      return slot;
    };
    for (int64_t row = begin; row < end; ++row) {
      const Between& y = rows[row % out.dim(1)];
      const int64_t first = row / out.dim(1) * in.dim(1);
      Interpolate(widened(first + y.lower), widened(first + y.upper), y.fraction, out_row,
                  out.mutable_data<float>() + row * out_row);
    }
  });
}

namespace {

constexpr OpDef kOps[] = {
    {.name = "ResizeBilinear",
     .inputs = "images: T; size: int32",
     .outputs = "resized_images: float32",
     .attrs = "T: {floats, signed, uint8, uint16}; align_corners: bool = false; half_pixel_centers: bool = false",
     .infer = InferResize,
     .cpu = BilinearCpu},
    {.name = "ResizeNearestNeighbor",
     .inputs = "images: T; size: int32",
     .outputs = "resized_images: T",
     .attrs = "T: {floats, signed, uint8, uint16}; align_corners: bool = false; half_pixel_centers: bool = false",
     .infer = InferResize,
     .cpu = NearestCpu},
    {.name = "ResizeBicubic",
     .inputs = "images: T; size: int32",
     .outputs = "resized_images: float32",
     .attrs = "T: {floats, signed, uint8, uint16}; align_corners: bool = false; half_pixel_centers: bool = false",
     .infer = InferResize,
     .cpu = FilteredCpu<BicubicFilter>},
    {.name = "ResizeArea",
     .inputs = "images: T; size: int32",
     .outputs = "resized_images: float32",
     .attrs = "T: {floats, signed, uint8, uint16}; align_corners: bool = false",
     .infer = InferResize,
     .cpu = FilteredCpu<AreaFilter>},
    {.name = "ScaleAndTranslate",
     .inputs = "images: T; size: int32; scale: float32; translation: float32",
     .outputs = "resized_images: float32",
     .attrs = "T: {floats, signed, uint8, uint16}; kernel_type: string = 'lanczos3'; antialias: bool = true",
     .infer = InferScaleAndTranslate,
     .cpu = ScaleAndTranslateCpu},
};

}  // namespace

std::vector<Between> ResizeSources(const PrepareContext& c, int axis) {
  if (c.op().name == "ResizeBilinear") return LinearSources(AxisOf(c, axis));
  std::vector<Between> sources;
  for (int64_t nearest : NearestSources(AxisOf(c, axis))) sources.push_back({nearest, nearest, 0});
  return sources;
}

std::span<const OpDef> ResizeOps() { return kOps; }

}  // namespace tensorctl
