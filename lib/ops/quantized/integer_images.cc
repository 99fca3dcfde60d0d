// Average pools and bilinear resizes of integers, whose results have the input's quantization. See integer.h.
#include <cmath>

#include "kernels/cpu/simd/bytes.h"
#include "lib/ops/geometry.h"
#include "lib/ops/quantized/integer.h"

namespace tensorctl {
namespace {

Window IntegerPoolWindow(const NodeContext& c, const Shape& image) {
  const ImageFormat format(c.attrs(), 4);
  return SlideWindow(c.attrs(), format, image, format.Spatial(c.attrs().Ints("ksize"), "ksize"),
                     format.Spatial(c.attrs().Ints("strides"), "strides"));
}

void InferIntegerPool(InferContext& c) {
  const Window window = IntegerPoolWindow(c, c.ShapeOfRank(0, 4));
  c.set_shape(0, ImageFormat(c.attrs(), 4).OutputShape(window, window.channels));
}

template <class T>
void AverageIntegers(const Window& window, IntegerRange range, const T* input, T* out, int64_t begin, int64_t end) {
  const int64_t channels = window.channels;
  std::vector<int32_t> sums(channels);
  for (int64_t pixel = begin; pixel < end; ++pixel) {
    std::ranges::fill(sums, 0);
    int64_t count = 0;
    window.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t source) {
      const T* from = input + source * channels;
      if constexpr (sizeof(T) == 1) {
        cpu::AccumulateBytes(reinterpret_cast<const std::byte*>(from), std::is_signed_v<T>, channels, sums.data());
      } else {
        std::transform(from, from + channels, sums.begin(), sums.begin(), std::plus<>());
      }
      ++count;
    });
    // A quotient of int32 in float64 is never rounded across a half.
    const auto divisor = static_cast<double>(std::max<int64_t>(count, 1));
    T* const to = out + pixel * channels;
    for (int64_t c = 0; c < channels; ++c) {
      const double mean = sums[c] / divisor;
      to[c] = static_cast<T>(
          std::clamp(static_cast<int32_t>(mean + std::copysign(0.5, mean)), range.lowest, range.highest));
    }
  }
}

Kernel IntegerPoolCpu(const PrepareContext& c) {
  return [window = IntegerPoolWindow(c, c.shape(0)), range = IntegerParametersOf(c).range](RunContext& r) {
    Tensor& out = r.output(0);
    const auto cost = static_cast<double>(window.taps() * (80 + window.channels) + 16 * window.channels) / 8;
    ParallelFor(window.output_pixels(), cost, [&](int64_t begin, int64_t end) {
      Dispatch<kIntegerActivations>(out.dtype(), [&]<class T>() {
        AverageIntegers(window, range, r.input(0).data<T>(), out.mutable_data<T>(), begin, end);
      });
    });
  };
}

void InferIntegerResize(InferContext& c) { c.set_shape(0, ResizedShape(c, 1)); }

constexpr int kFractionBits = 10;
constexpr int32_t kWhole = 1 << kFractionBits;

struct FixedBetween {
  int64_t lower;
  int64_t upper;
  int32_t fraction;
};

// Even the ratio of the sizes has only ten bits of fraction.
std::vector<FixedBetween> FixedSources(const PrepareContext& c, int axis) {
  const int64_t from = c.shape(0)[axis];
  const int64_t to = c.output(0).shape[axis];
  const int64_t lost = c.attrs().Bool("align_corners") && to > 1 ? 1 : 0;
  const int64_t ratio = (kWhole * (from - lost) + (to - lost) / 2) / (to - lost);
  std::vector<FixedBetween> sources(to);
  for (int64_t i = 0; i < to; ++i) {
    const int64_t at = i * ratio + (c.attrs().Bool("half_pixel_centers") ? ratio / 2 - kWhole / 2 : 0);
    const int64_t lower = std::clamp<int64_t>(at / kWhole, 0, from - 1);
    const int64_t upper = std::clamp<int64_t>((at + kWhole - 1) / kWhole, 0, from - 1);
    sources[i] = {lower, upper, lower == upper ? 0 : static_cast<int32_t>(at - lower * kWhole)};
  }
  return sources;
}

template <class T, class Sum>
void ResizeIntegerLine(const T* upper, const T* lower, int32_t fraction, std::span<const FixedBetween> columns,
                       int64_t channels, std::vector<int32_t>& line, T* __restrict out) {
  for (size_t i = 0; i < line.size(); ++i) line[i] = upper[i] * (kWhole - fraction) + lower[i] * fraction;
  for (const FixedBetween& column : columns) {
    const int32_t* __restrict left = &line[column.lower * channels];
    const int32_t* __restrict right = &line[column.upper * channels];
    const Sum weight = column.fraction;
    for (int64_t c = 0; c < channels; ++c) {
      const Sum sum = left[c] * (kWhole - weight) + right[c] * weight;
      out[c] = static_cast<T>((sum + (kWhole * kWhole / 2 - (sum < 0 ? 1 : 0))) >> 2 * kFractionBits);
    }
    out += channels;
  }
}

Kernel IntegerResizeCpu(const PrepareContext& c) {
  Require(c.shape(0).size() > 0, "it cannot resize the empty image {}", c.shape(0));
  return [shape = c.shape(0), rows = FixedSources(c, 1), columns = FixedSources(c, 2)](RunContext& r) {
    const int64_t line_size = shape[2] * shape[3];
    const int64_t out_size = std::ssize(columns) * shape[3];
    Tensor& out = r.output(0);
    ParallelFor(shape[0] * std::ssize(rows), static_cast<double>(line_size + 2 * out_size),
                [&](int64_t begin, int64_t end) {
                  std::vector<int32_t> line(line_size);
                  Dispatch<kIntegerActivations>(out.dtype(), [&]<class T>() {
                    for (int64_t i = begin; i < end; ++i) {
                      const FixedBetween& row = rows[i % rows.size()];
                      const T* image = r.input(0).data<T>() + i / std::ssize(rows) * shape[1] * line_size;
                      ResizeIntegerLine<T, std::conditional_t<sizeof(T) == 1, int32_t, int64_t>>(
                          image + row.lower * line_size, image + row.upper * line_size, row.fraction, columns, shape[3],
                          line, out.mutable_data<T>() + i * out_size);
                    }
                  });
                });
  };
}

constexpr OpDef kOps[] = {
    {"@IntegerAvgPool", "input: T", "output: T",
     "T: {int8, uint8, int16}; ksize: list(int); strides: list(int); padding: {'SAME', 'VALID'}", InferIntegerPool,
     IntegerPoolCpu},
    {"@IntegerResize", "images: T; size: int32", "resized: T",
     "T: {int8, uint8, int16}; align_corners: bool; half_pixel_centers: bool", InferIntegerResize, IntegerResizeCpu},
};

}  // namespace

std::span<const OpDef> IntegerImageOps() { return kOps; }

}  // namespace tensorctl
