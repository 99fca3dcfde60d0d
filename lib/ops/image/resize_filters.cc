#include "lib/ops/image/resize_filters.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "lib/base/cast.h"
#include "lib/base/parallel.h"

namespace tensorctl {
namespace {

void Normalize(std::vector<ResizeTap>& taps) {
  float sum = 0;
  for (const ResizeTap& tap : taps) sum += tap.weight;
  const float factor = std::abs(sum) >= 1000 * std::numeric_limits<float>::min() ? 1 / sum : 0;
  for (ResizeTap& tap : taps) tap.weight *= factor;
}

// Keys' cubic, for x >= 0.
float Cubic(double a, double x) {
  if (x >= 2) return 0;
  return static_cast<float>(x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a);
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

}  // namespace

PixelGrid GridOf(const AttrMap& attrs) {
  const bool* half_pixel = attrs.FindAs<bool>("half_pixel_centers");
  if (half_pixel == nullptr || !*half_pixel) {
    return attrs.Bool("align_corners") ? PixelGrid::kAlignedCorners : PixelGrid::kTopLeft;
  }
  Require(!attrs.Bool("align_corners"), "align_corners and half_pixel_centers cannot both be true");
  return PixelGrid::kHalfPixelCenters;
}

std::vector<int64_t> NearestSources(const ResizeAxis& axis) {
  std::vector<int64_t> sources(axis.out);
  for (int64_t i = 0; i < axis.out; ++i) {
    const float position =
        (static_cast<float>(i) + (axis.grid == PixelGrid::kHalfPixelCenters ? 0.5F : 0)) * axis.scale();
    sources[i] =
        axis.Clamped(static_cast<int64_t>(axis.grid == PixelGrid::kAlignedCorners ? std::round(position) : position));
  }
  return sources;
}

std::vector<Between> LinearSources(const ResizeAxis& axis) {
  std::vector<Between> sources(axis.out);
  for (int64_t i = 0; i < axis.out; ++i) {
    const float position = axis.Source(i);
    const float lower = std::floor(position);
    sources[i] = {axis.Clamped(static_cast<int64_t>(lower)), axis.Clamped(static_cast<int64_t>(std::ceil(position))),
                  position - lower};
  }
  return sources;
}

ResizeFilter BicubicFilter(const ResizeAxis& axis) {
  constexpr float kSteps = 1024;  // TensorFlow reads its weights from a table of this many.
  const bool centered = axis.grid == PixelGrid::kHalfPixelCenters;
  ResizeFilter filter(axis.out);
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

ResizeFilter AreaFilter(const ResizeAxis& axis) {
  ResizeFilter filter(axis.out);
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

ResizeFilter SamplingFilter(const SamplingKernel& kernel, bool antialias, const ResizeAxis& axis, float scale,
                            float translation) {
  Require(scale > 0 && std::isfinite(scale), "scale is {}, but must be positive", scale);
  const float step = 1 / scale;
  const float width = antialias ? std::max(step, 1.0F) : 1;
  const auto bound = [&](float x) { return axis.Clamped(static_cast<int64_t>(std::clamp<float>(x, 0, axis.in))); };
  ResizeFilter filter(axis.out);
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

void ApplyFilters(const Tensor& images, const ResizeFilter& rows, const ResizeFilter& columns, Tensor& result) {
  const Tensor in = Cast(images, DType::kFloat32);
  const int64_t channels = in.dim(3);
  const int64_t in_row = in.dim(2) * channels;
  const int64_t out_row = std::ssize(columns) * channels;
  const int64_t height = std::ssize(rows);
  const auto accumulate = [](const float* from, const std::vector<ResizeTap>& taps, int64_t count,
                             float* __restrict to) {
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

}  // namespace tensorctl
