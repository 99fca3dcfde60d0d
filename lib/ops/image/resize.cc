// Image resizing. Positions are computed in float32, as TensorFlow does, since their rounding decides
// which pixels are read.
#include "lib/ops/image/resize.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "lib/base/cast.h"
#include "lib/ops/geometry.h"

namespace tensorctl {
namespace {

PixelGrid GridOf(const AttrMap& attrs) {
  const bool* half_pixel = attrs.FindAs<bool>("half_pixel_centers");
  if (half_pixel == nullptr || !*half_pixel) {
    return attrs.Bool("align_corners") ? PixelGrid::kAlignedCorners : PixelGrid::kTopLeft;
  }
  Require(!attrs.Bool("align_corners"), "align_corners and half_pixel_centers cannot both be true");
  return PixelGrid::kHalfPixelCenters;
}

// One axis, before and after.
struct Axis {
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

Axis AxisOf(const PrepareContext& c, int axis) {
  return {c.shape(0)[axis], c.output(0).shape[axis], GridOf(c.attrs())};
}

void InferResize(InferContext& c) {
  GridOf(c.attrs());
  c.set_shape(0, ResizedShape(c, 1));
}

std::vector<int64_t> NearestSources(const Axis& axis) {
  std::vector<int64_t> sources(axis.out);
  for (int64_t i = 0; i < axis.out; ++i) {
    const float position =
        (static_cast<float>(i) + (axis.grid == PixelGrid::kHalfPixelCenters ? 0.5F : 0)) * axis.scale();
    sources[i] =
        axis.Clamped(static_cast<int64_t>(axis.grid == PixelGrid::kAlignedCorners ? std::round(position) : position));
  }
  return sources;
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

std::vector<Between> LinearSources(const Axis& axis) {
  std::vector<Between> sources(axis.out);
  for (int64_t i = 0; i < axis.out; ++i) {
    const float position = axis.Source(i);
    const float lower = std::floor(position);
    sources[i] = {axis.Clamped(static_cast<int64_t>(lower)), axis.Clamped(static_cast<int64_t>(std::ceil(position))),
                  position - lower};
  }
  return sources;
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

// For each output position along an axis, the input positions that it is a weighted sum of.
struct Tap {
  int64_t source;
  float weight;
};
using Filter = std::vector<std::vector<Tap>>;

void Normalize(std::vector<Tap>& taps) {
  float sum = 0;
  for (const Tap& tap : taps) sum += tap.weight;
  const float factor = std::abs(sum) >= 1000 * std::numeric_limits<float>::min() ? 1 / sum : 0;
  for (Tap& tap : taps) tap.weight *= factor;
}

void ApplyFilters(const Tensor& images, const Filter& rows, const Filter& columns, Tensor& result) {
  const Tensor in = Cast(images, DType::kFloat32);
  const int64_t channels = in.dim(3);
  const int64_t in_row = in.dim(2) * channels;
  const int64_t out_row = std::ssize(columns) * channels;
  const int64_t height = std::ssize(rows);
  const auto accumulate = [](const float* from, const std::vector<Tap>& taps, int64_t count, float* __restrict to) {
    std::fill_n(to, count, 0.0F);
    for (const auto [source, weight] : taps) {
      for (int64_t i = 0; i < count; ++i) to[i] += from[source * count + i] * weight;
    }
  };
  ParallelFor(in.dim(0) * height, 4.0 * (in_row + out_row), [&](int64_t begin, int64_t end) {
    std::vector<float> blended(in_row);
    for (int64_t row = begin; row < end; ++row) {
      accumulate(in.data<float>() + row / height * in.dim(1) * in_row, rows[row % height], in_row, blended.data());
      float* out = result.mutable_data<float>() + row * out_row;
      for (size_t x = 0; x < columns.size(); ++x) accumulate(blended.data(), columns[x], channels, out + x * channels);
    }
  });
}

// Keys' cubic, for x >= 0.
float Cubic(double a, double x) {
  if (x >= 2) return 0;
  return static_cast<float>(x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a);
}

Filter BicubicFilter(const Axis& axis) {
  constexpr float kSteps = 1024;  // TensorFlow reads its weights from a table of this many.
  const bool centered = axis.grid == PixelGrid::kHalfPixelCenters;
  Filter filter(axis.out);
  for (int64_t i = 0; i < axis.out; ++i) {
    const float position = axis.Source(i);
    const float fraction = std::rint((position - std::floor(position)) * kSteps) / kSteps;
    for (int step = -1; step <= 2; ++step) {
      const int64_t source = static_cast<int64_t>(std::floor(position)) + step;
      if (centered && source != axis.Clamped(source)) continue;
      filter[i].push_back({axis.Clamped(source), Cubic(centered ? -0.5 : -0.75, std::abs(step - fraction))});
    }
    if (centered) Normalize(filter[i]);
  }
  return filter;
}

Filter AreaFilter(const Axis& axis) {
  Filter filter(axis.out);
  const float scale = axis.scale();
  for (int64_t i = 0; i < axis.out; ++i) {
    const float from = static_cast<float>(i) * scale;
    const float to = static_cast<float>(i + 1) * scale;
    for (auto source = static_cast<int64_t>(from); source < static_cast<int64_t>(std::ceil(to)); ++source) {
      const float covered = std::min<float>(to, source + 1) - std::max<float>(from, source);
      filter[i].push_back({axis.Clamped(source), covered / scale});
    }
  }
  return filter;
}

template <Filter (*kMake)(const Axis&)>
Kernel FilteredCpu(const PrepareContext& c) {
  return [rows = kMake(AxisOf(c, 1)), columns = kMake(AxisOf(c, 2))](RunContext& r) {
    ApplyFilters(r.input(0), rows, columns, r.output(0));
  };
}

template <int kRadius>
float Lanczos(float x) {
  if (x > kRadius) return 0;
  if (x <= 1e-3F) return 1;
  const float angle = std::numbers::pi_v<float> * x;
  return kRadius * std::sin(angle) * std::sin(angle / kRadius) / (angle * angle);
}

float Mitchell(float x) {
  if (x >= 2) return 0;
  return x >= 1 ? ((-7.0F / 18 * x + 2) * x - 10.0F / 3) * x + 16.0F / 9 : (7.0F / 6 * x - 2) * x * x + 8.0F / 9;
}

struct SamplingKernel {
  std::string_view name;
  float radius;
  float (*weight)(float distance);
};

const SamplingKernel& SamplingKernelOf(const AttrMap& attrs) {
  static constexpr SamplingKernel kKernels[] = {
      {"lanczos1", 1, Lanczos<1>},
      {"lanczos3", 3, Lanczos<3>},
      {"lanczos5", 5, Lanczos<5>},
      {"gaussian", 1.5F, [](float x) { return x < 1.5F ? std::exp(-2 * x * x) : 0; }},
      {"box", 1, [](float x) { return x == 0.5F ? 0.5F : static_cast<float>(x < 0.5F); }},
      {"triangle", 1, [](float x) { return std::max(1 - x, 0.0F); }},
      {"keyscubic", 2, [](float x) { return Cubic(-0.5, x); }},
      {"mitchellcubic", 2, Mitchell}};
  const auto* found = std::ranges::find(kKernels, attrs.String("kernel_type"), &SamplingKernel::name);
  Require(found != std::end(kKernels), "kernel_type \"{}\" is not a sampling kernel", attrs.String("kernel_type"));
  return *found;
}

Filter SamplingFilter(const SamplingKernel& kernel, bool antialias, const Axis& axis, float scale, float translation) {
  Require(scale > 0 && std::isfinite(scale), "scale is {}, but must be positive", scale);
  const float step = 1 / scale;
  const float width = antialias ? std::max(step, 1.0F) : 1;
  const auto bound = [&](float x) { return axis.Clamped(static_cast<int64_t>(std::clamp<float>(x, 0, axis.in))); };
  Filter filter(axis.out);
  for (int64_t i = 0; i < axis.out; ++i) {
    const float center = (static_cast<float>(i) + 0.5F) * step - step * translation;
    if (!(center >= 0 && center <= static_cast<float>(axis.in))) continue;
    const int64_t last = bound(std::floor(center + kernel.radius * width - 0.5F));
    for (int64_t source = bound(std::ceil(center - kernel.radius * width - 0.5F)); source <= last; ++source) {
      filter[i].push_back(
          {source, kernel.weight(std::abs((static_cast<float>(source) + 0.5F - center) * (1 / width)))});
    }
    Normalize(filter[i]);
  }
  return filter;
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
