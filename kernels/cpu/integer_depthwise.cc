// Each line of the input is staged once by a task, as words that pair a channel's value with the one under the next
// tap across. Only the lines under the window are kept. The zero point comes off the sums, not the values.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/cpu/integer_convolution.h"
#include "kernels/cpu/simd/bytes.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

class IntegerDepthwise {
 public:
  IntegerDepthwise(const ConvShape& shape, const ByteFilter& filter)
      : shape_(shape),
        pairs_(CeilDiv(shape.width().taps, 2)),
        width_(PackedColumns(shape.filters)),
        step_(pairs_ == 1 ? shape.width().stride : std::gcd(shape.width().stride, 2 * shape.width().dilation)),
        staged_pixels_(
            (shape.width().Source(shape.width().output - 1, 2 * pairs_ - 2) + shape.width().pad_before) / step_ + 1),
        slots_(std::min((shape.height().taps - 1) * shape.height().dilation + 1, shape.height().input)),
        weights_(shape.height().taps * pairs_ * width_),
        totals_(width_) {
    for (int64_t tap = 0; tap < shape.taps(); ++tap) {
      const int64_t x = tap % shape.width().taps;
      int32_t* const words = &weights_[(tap / shape.width().taps * pairs_ + x / 2) * width_];
      for (int64_t i = 0; i < shape.filters; ++i) {
        int16_t weight = 0;
        filter.Read(i, tap, 1, &weight);
        words[i] |= static_cast<uint16_t>(weight) << (x % 2 * 16);
        totals_[i] += weight;
      }
    }
  }

  void operator()(const ByteImage& image, SumSink sink) const {
    const int64_t line_words = shape_.width().output * width_;
    const auto cost = static_cast<double>(line_words * (shape_.height().taps * pairs_ + 10)) / 12;
    const auto first_lines = static_cast<double>(slots_ * staged_pixels_ * width_) / 3;
    ParallelFor(shape_.batch * shape_.height().output, 100 + cost, 1000 + first_lines,
                [&](int64_t begin, int64_t end) { RunLines(image, begin, end, sink); });
  }

 private:
  static constexpr int64_t kSumsAtOnce = 2048;

  // Pixel i of the staged line pairs the padded line's pixel i * step_ with the one a dilation further.
  void Stage(const ByteImage& image, const std::byte* line, const std::byte* zeros, int32_t* to) const {
    const WindowAxis& width = shape_.width();
    const int64_t channels = shape_.filters;
    const auto pixel = [&](int64_t x) { return width.Contains(x) ? line + x * channels : zeros; };
    for (int64_t i = 0, count = 0; i < staged_pixels_; i += count) {
      const int64_t x = i * step_ - width.pad_before;
      const int64_t inside = x < 0 ? 0 : CeilDiv(width.input - width.dilation - x, step_);
      count = std::clamp<int64_t>(inside, 1, staged_pixels_ - i);
      BytePairs pairs{pixel(x), pixel(x + width.dilation), image.is_signed, channels, count, step_ * channels};
      if (step_ == 1) pairs = {pairs.first, pairs.second, image.is_signed, channels * count};
      InterleaveBytes(pairs, to + i * channels);
    }
  }

  // With several filters for a channel, each gets a copy of it.
  const std::byte* SourceLine(const ByteImage& image, int64_t line, std::vector<std::byte>& repeated) const {
    const int64_t count = shape_.width().input * shape_.channels;
    const int64_t times = shape_.filters / shape_.channels;
    const std::byte* const values = image.data + line * count;
    if (times == 1) return values;
    repeated.resize(count * times);
    for (int64_t i = 0; i < count; ++i) std::fill_n(&repeated[i * times], times, values[i]);
    return repeated.data();
  }

  void RunLines(const ByteImage& image, int64_t begin, int64_t end, SumSink sink) const {
    const WindowAxis& height = shape_.height();
    const WindowAxis& width = shape_.width();
    const int64_t channels = shape_.filters;
    const int64_t line_words = MultiplyDims(staged_pixels_, channels) + kMostLanes;
    const int64_t chunk = std::max<int64_t>(kSumsAtOnce / width_ / 8 * 8, 8);
    // After the slots comes a line of padding.
    const Scratch lines(MultiplyDims(slots_ + 1, line_words));
    const Scratch sums((chunk + 4) * width_);
    const auto slot = [&](int64_t index) { return reinterpret_cast<int32_t*>(lines.data()) + index * line_words; };
    bool has_padding = false;
    const std::vector<std::byte> zeros(channels, static_cast<std::byte>(image.zero_point));
    std::vector<int32_t> start(width_);
    for (int64_t i = 0; i < width_; ++i) start[i] = -image.zero_point * totals_[i];
    std::vector<int64_t> held(slots_, -1);
    std::vector<std::byte> repeated;
    std::vector<const int32_t*> taps(height.taps * pairs_);
    std::vector<int64_t> places;
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t tap = 0; tap < height.taps; ++tap) {
        const int64_t y = height.Source(row % height.output, tap);
        const int64_t line = row / height.output * height.input + y;
        int32_t* const staged = slot(height.Contains(y) ? y % slots_ : slots_);
        if (!height.Contains(y)) {
          if (!std::exchange(has_padding, true)) std::fill_n(staged, line_words, (image.zero_point & 0xffff) * 0x10001);
        } else if (std::exchange(held[y % slots_], line) != line) {
          Stage(image, SourceLine(image, line, repeated), zeros.data(), staged);
        }
        for (int64_t pair = 0; pair < pairs_; ++pair)
          taps[tap * pairs_ + pair] = staged + 2 * pair * width.dilation / step_ * channels;
      }
      const int64_t pixel_stride = width.stride / step_ * channels;
      for (int64_t x = 0; x < width.output; x += chunk) {
        places.resize(std::min(chunk, width.output - x));
        std::iota(places.begin(), places.end(), row * width.output + x);
        auto* const block = reinterpret_cast<int32_t*>(sums.data());
        MultiplyDepthwiseWords({taps, pixel_stride, std::ssize(places), width_, weights_.data(), start.data(), block});
        sink({block, width_, places, 0, channels});
        for (const int32_t*& tap : taps) tap += std::ssize(places) * pixel_stride;
      }
    }
  }

  ConvShape shape_;
  int64_t pairs_;  // Of taps, across.
  int64_t width_;  // The filters, in whole vectors.
  int64_t step_;   // Between the pixels at which a pair may start.
  int64_t staged_pixels_;
  int64_t slots_;
  std::vector<int32_t> weights_;
  std::vector<int32_t> totals_;  // Of each filter's weights.
};

}  // namespace

IntegerConvolution PrepareIntegerDepthwise(const ConvShape& shape, const ByteFilter& filter) {
  return IntegerDepthwise(shape, filter);
}

}  // namespace tensorctl::cpu
