#include "kernels/cpu/integer_convolution.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/simd/bytes.h"
#include "kernels/cpu/simd/targets.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

// Bytes cannot hold a weight less its zero point.
WordFormat FormatFor(const ByteFilter& filter) {
  return HasByteDots() && filter.is_symmetric() ? WordFormat::kBytes : WordFormat::kShorts;
}

// `taps` are those of the filter that the convolution has, in its order. One of -1 is zeros.
WordFilter AsWords(const ByteFilter& filter, WordFormat format, int64_t channels, std::vector<int64_t> taps) {
  std::string form = filter.form() + ListText(taps);
  const auto read_run = [filter, format](int64_t index, int64_t tap, int64_t count, std::byte* to) {
    if (tap < 0) {
      std::memset(to, 0, count * (format == WordFormat::kBytes ? 1 : 2));
    } else if (format == WordFormat::kShorts) {
      filter.Read(index, tap, count, reinterpret_cast<int16_t*>(to));
    } else {
      const std::byte* from = filter.filter.tensor.bytes() + index * filter.filter_stride + tap * filter.tap_stride;
      if (filter.channel_stride == 1) return static_cast<void>(std::memcpy(to, from, count));
      for (int64_t i = 0; i < count; ++i) to[i] = from[i * filter.channel_stride];
    }
  };
  const bool are_joined = taps.empty() && filter.tap_stride == channels * filter.channel_stride;
  const int64_t tap_bytes = channels * (format == WordFormat::kBytes ? 1 : 2);
  return {filter.filter, std::move(form),
          [=, taps = std::move(taps)](int64_t index, int64_t first, int64_t count, std::byte* to) {
            if (are_joined) return read_run(index, first, count * channels, to);
            for (int64_t tap = first; tap < first + count; ++tap, to += tap_bytes)
              read_run(index, taps.empty() ? tap : taps[tap], channels, to);
          }};
}

void RunOnBytes(const WordConvolution& convolution, WordFormat format, const ByteImage& image, SumSink sink) {
  const bool flips = image.is_signed != kLeftBytesAreSigned;
  const auto convert = [&](const std::byte* from, int64_t count, std::byte* to) {
    if (format == WordFormat::kShorts) {
      WidenBytes(from, image.is_signed, static_cast<int16_t>(image.zero_point), count, reinterpret_cast<int16_t*>(to));
    } else if (flips) {
      FlipSigns(from, count, to);
    } else {
      std::memcpy(to, from, count);
    }
  };
  const int32_t zero = image.zero_point + (!flips ? 0 : image.is_signed ? 128 : -128);
  convolution.Run({image.data, 1, convert, format == WordFormat::kBytes ? zero : 0}, sink);
}

// Reading the weights is then all the work, so they are read as the file has them.
bool HasFewRows(const ConvShape& shape, const ByteFilter& filter) {
  return shape.input_pixels() <= 2 && shape.output_pixels() == shape.input_pixels() && shape.taps() == 1 &&
         shape.groups == 1 && shape.channels >= 128 && shape.channels * shape.filters >= 128 << 10 &&
         filter.is_symmetric() && filter.channel_stride == 1 && filter.filter_stride == shape.channels &&
         std::ranges::count(shape.axes, 0, &WindowAxis::pad_before) == 3;
}

IntegerConvolution PrepareFewRows(const ConvShape& shape, const Tensor& weights) {
  static constexpr int64_t kFiltersAtOnce = 32;
  return [rows = shape.output_pixels(), depth = shape.channels, filters = shape.filters, weights](
             const ByteImage& image, SumSink sink) {
    const Scratch room(rows * depth);
    auto* const left = reinterpret_cast<int16_t*>(room.data());
    WidenBytes(image.data, image.is_signed, static_cast<int16_t>(image.zero_point), rows * depth, left);
    const auto cost = static_cast<double>(kFiltersAtOnce * depth) / 8;
    ParallelFor(CeilDiv(filters, kFiltersAtOnce), cost, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * kFiltersAtOnce; first < end * kFiltersAtOnce; first += kFiltersAtOnce) {
        const int64_t count = std::min(kFiltersAtOnce, filters - first);
        for (int64_t row = 0; row < rows; ++row) {
          int32_t sums[kFiltersAtOnce] = {};
          MultiplyByRows(left + row * depth, weights.data<int8_t>() + first * depth, depth, count, sums);
          sink({sums, 0, {&row, 1}, first, count});
        }
      }
    });
  };
}

// The results of a transposed convolution that are `phase` past a multiple of the stride are an ordinary convolution,
// with every stride-th tap in reverse order.
struct Phase {
  Phase(const WindowAxis& forward, int64_t phase) {
    const int64_t shifted = phase + forward.pad_before;
    for (int64_t tap = shifted % forward.stride; tap < forward.taps; tap += forward.stride)
      taps.insert(taps.begin(), tap);
    if (taps.empty()) taps = {-1};
    axis = {.input = forward.output,
            .output = CeilDiv(forward.input - phase, forward.stride),
            .taps = std::ssize(taps),
            .pad_before = std::ssize(taps) - 1 - shifted / forward.stride};
  }

  WindowAxis axis;
  std::vector<int64_t> taps;
};

}  // namespace

bool ByteFilter::is_symmetric() const {
  return is_signed() && std::ranges::count(zero_points, 0) == std::ssize(zero_points);
}

std::string ByteFilter::form() const {
  const std::string zeros =
      is_symmetric() ? "" : ListText(std::vector<int64_t>(zero_points.begin(), zero_points.end()));
  return fmt::format("{} {} {} {}", filter_stride, tap_stride, channel_stride, zeros);
}

void ByteFilter::Read(int64_t index, int64_t tap, int64_t count, int16_t* to) const {
  const std::byte* from = filter.tensor.bytes() + index * filter_stride + tap * tap_stride;
  const auto zero_point = static_cast<int16_t>(zero_points[zero_points.size() > 1 ? index : 0]);
  if (channel_stride == 1) return WidenBytes(from, is_signed(), zero_point, count, to);
  const int flip = is_signed() ? 128 : 0;
  for (int64_t i = 0; i < count; ++i)
    to[i] = static_cast<int16_t>((static_cast<int>(from[i * channel_stride]) ^ flip) - flip - zero_point);
}

IntegerConvolution PrepareDirectIntegerConvolution(const ConvShape& shape, const ByteFilter& filter) {
  const WordFormat format = FormatFor(filter);
  return
      [format, convolution = WordConvolution(shape, format, AsWords(filter, format, shape.channels / shape.groups, {}),
                                             PixelPlaces::InOrder(shape))](const ByteImage& image, SumSink sink) {
        RunOnBytes(convolution, format, image, sink);
      };
}

IntegerConvolution PrepareIntegerConvolution(const ConvShape& shape, const ByteFilter& filter) {
  if (shape.groups > 1 && shape.groups == shape.channels) return PrepareIntegerDepthwise(shape, filter);
  if (HasFewRows(shape, filter)) return PrepareFewRows(shape, filter.filter.tensor);
  IntegerConvolution direct = PrepareDirectIntegerConvolution(shape, filter);
  const std::optional<int> size = BestIntegerPatchSize(shape, filter);
  return size ? PrepareIntegerWinograd(shape, filter, *size, std::move(direct)) : direct;
}

IntegerConvolution PrepareIntegerTransposedConvolution(const ConvShape& shape, const ByteFilter& filter) {
  const WindowAxis& height = shape.height();
  const WindowAxis& width = shape.width();
  const WordFormat format = FormatFor(filter);
  std::vector<WordConvolution> phases;
  for (int64_t y = 0; y < std::min(height.stride, height.input); ++y) {
    for (int64_t x = 0; x < std::min(width.stride, width.input); ++x) {
      const Phase down(height, y);
      const Phase across(width, x);
      std::vector<int64_t> taps;
      for (const int64_t i : down.taps) {
        for (const int64_t j : across.taps) taps.push_back(i < 0 || j < 0 ? -1 : i * width.taps + j);
      }
      const ConvShape phase{{shape.batch, {WindowAxis(), down.axis, across.axis}, shape.filters}, shape.channels};
      const PixelPlaces places{y * width.input + x, height.input * width.input, height.stride * width.input,
                               width.stride};
      phases.emplace_back(phase, format, AsWords(filter, format, shape.filters, std::move(taps)), places);
    }
  }
  return [format, phases = std::move(phases)](const ByteImage& image, SumSink sink) {
    for (const WordConvolution& phase : phases) RunOnBytes(phase, format, image, sink);
  };
}

}  // namespace tensorctl::cpu
