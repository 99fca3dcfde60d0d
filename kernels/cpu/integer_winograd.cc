// Winograd's method in integers, where it is exact. A task is a block of patches and one panel of filters: a GEMM of
// int16 for each position in a patch, and then the transform of the products.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>

#include "kernels/cpu/integer_convolution.h"
#include "kernels/cpu/simd/integer_patches.h"
#include "kernels/cpu/simd/targets.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

// With fewer patches, transforming the filter into fresh memory costs more than one run saves.
constexpr int64_t kPatchesForFirstRun = 128;
constexpr int64_t kBlockBytes = 160 << 10;  // Of transformed patches.

int64_t CountPatches(const ConvShape& shape, int size) {
  return shape.batch * CeilDiv(shape.height().output, size) * CeilDiv(shape.width().output, size);
}

// For each panel, for each position: [channels / 2, width] words.
class PatchFilter : public Object {
 public:
  PatchFilter(const ConvShape& shape, const ByteFilter& filter, int size)
      : filter_(filter), channels_(shape.channels), filters_(shape.filters), size_(size), copy_(filter.filter.tensor) {
    filter_.filter.derive = nullptr;
  }

  // Null if it is not ready or not exact.
  const int32_t* Panels(bool pays_at_once) const {
    if (!was_asked_for_.exchange(true, std::memory_order_relaxed) && !pays_at_once) return nullptr;
    std::call_once(checking_, [&] { is_exact_ = IsExact(); });
    if (!is_exact_) return nullptr;
    const int64_t width = PanelShapeOfTarget().width;
    const int64_t column_words = positions() * depth();
    return reinterpret_cast<const int32_t*>(copy_.Kept(column_words * PackedColumns(filters_), [&](float* words) {
      ParallelFor(CeilDiv(filters_, width), static_cast<double>(column_words * width), [&](int64_t begin, int64_t end) {
        for (int64_t first = begin * width; first < end * width; first += width)
          Transform(first, std::min(width, filters_ - first), words + first * column_words);
      });
    }));
  }

  int64_t positions() const { return int64_t{size_ + 2} * (size_ + 2); }
  int64_t depth() const { return CeilDiv(channels_, 2); }

 private:
  void ReadTaps(int64_t index, int16_t* taps) const {
    for (int64_t tap = 0; tap < 9; ++tap) filter_.Read(index, tap, channels_, taps + tap * channels_);
  }

  // An input less its zero point spans 255, with 0 among its values.
  bool IsExact() const {
    std::vector<int16_t> taps(9 * channels_);
    for (int64_t index = 0; index < filters_; ++index) {
      ReadTaps(index, taps.data());
      int32_t total = 0;
      int32_t magnitude = 0;
      int32_t largest = 0;
      for (const int32_t weight : taps) {
        total += weight;
        magnitude += std::abs(weight);
        largest = std::max(largest, std::abs(weight));
      }
      if (largest > PatchWeightBound(size_) ||
          255 * (int64_t{magnitude} + std::abs(total)) / 2 >= PatchResultBound(size_))
        return false;
    }
    return true;
  }

  void Transform(int64_t first, int64_t count, float* panel) const {
    const int64_t steps = positions() * depth();
    const Scratch taps(9 * depth());
    const Scratch rows(count * steps);
    if (channels_ % 2 != 0) std::fill_n(rows.data(), count * steps, 0.0F);
    for (int64_t i = 0; i < count; ++i) {
      auto* const weights = reinterpret_cast<int16_t*>(taps.data());
      ReadTaps(first + i, weights);
      TransformShortFilter(size_, weights, channels_, reinterpret_cast<int16_t*>(rows.data() + i * steps), 2 * depth());
    }
    TransposeToPanel(reinterpret_cast<const std::byte*>(rows.data()), steps, steps, count, panel);
  }

  ByteFilter filter_;
  int64_t channels_;
  int64_t filters_;
  int size_;
  LazyCopy copy_;
  mutable std::atomic<bool> was_asked_for_ = false;
  mutable std::once_flag checking_;
  mutable bool is_exact_ = false;
};

class IntegerWinograd {
 public:
  IntegerWinograd(const ConvShape& shape, const ByteFilter& filter, int size, IntegerConvolution otherwise)
      : shape_(shape),
        size_(size),
        filter_(filter.filter.Derived<PatchFilter>(
            fmt::format("integer patches {} {} {}", size, shape.channels, filter.form()),
            [&] { return std::make_shared<PatchFilter>(shape, filter, size); })),
        otherwise_(std::move(otherwise)),
        patches_(CountPatches(shape, size)),
        panel_width_(PanelShapeOfTarget().width) {
    const int64_t most = std::clamp<int64_t>(kBlockBytes / (filter_->positions() * filter_->depth() * 4), 18, 36);
    block_patches_ = CeilDiv(CeilDiv(patches_, CeilDiv(patches_, most)), kWordTileRows) * kWordTileRows;
  }

  void operator()(const ByteImage& image, SumSink sink) const {
    const int32_t* const panels = filter_->Panels(patches_ >= kPatchesForFirstRun);
    if (panels == nullptr) return otherwise_(image, sink);
    const int64_t tasks = CeilDiv(patches_, block_patches_) * CeilDiv(shape_.filters, panel_width_);
    const auto run = [&](int64_t begin, int64_t end) { RunTasks(image, panels, begin, end, sink); };
    // Each share of a block's panels transforms its patches anew, so with few blocks there is one share a thread.
    if (patches_ >= 4 * ThreadCount() * block_patches_) return ParallelFor(tasks, 1e5, run);
    const int64_t shares = std::min<int64_t>(tasks, ThreadCount());
    ParallelTasks(shares, [&](int64_t share) { run(tasks * share / shares, tasks * (share + 1) / shares); });
  }

 private:
  // The image, and the first result's line and column.
  std::array<int64_t, 3> Locate(int64_t patch) const {
    const int64_t across = CeilDiv(shape_.width().output, size_);
    const int64_t down = CeilDiv(shape_.height().output, size_);
    return {patch / across / down, patch / across % down * size_, patch % across * size_};
  }

  // A patch that reaches past the image is first copied into `padded`.
  void TransformPatch(const ByteImage& image, int64_t patch, std::byte* padded, int16_t* out, int64_t stride) const {
    const WindowAxis& height = shape_.height();
    const WindowAxis& width = shape_.width();
    const int64_t channels = shape_.channels;
    const int64_t side = size_ + 2;
    const auto [index, line, column] = Locate(patch);
    const int64_t top = line - height.pad_before;
    const int64_t left = column - width.pad_before;
    const auto pixel = [&, first_line = index * height.input](int64_t y, int64_t x) {
      return image.data + ((first_line + y) * width.input + x) * channels;
    };
    BytePatch values{padded, image.is_signed, static_cast<int16_t>(image.zero_point), side * channels, channels};
    if (top >= 0 && left >= 0 && top + side <= height.input && left + side <= width.input) {
      values.pixels = pixel(top, left);
      values.line_stride = width.input * channels;
    } else {
      std::memset(padded, image.zero_point, side * side * channels);
      const int64_t first = std::max<int64_t>(left, 0);
      const int64_t count = std::min(left + side, width.input) - first;
      for (int64_t y = std::max<int64_t>(top, 0); count > 0 && y < std::min(top + side, height.input); ++y)
        std::memcpy(padded + ((y - top) * side + first - left) * channels, pixel(y, first), count * channels);
    }
    TransformBytePatch(size_, values, out, stride);
  }

  // The results of a block's patches: how many lines and columns each has, and where all of them go.
  struct Results {
    std::vector<std::array<int, 2>> extents;
    std::vector<int64_t> places;
  };

  void AddResults(int64_t patch, Results& results) const {
    const int64_t height = shape_.height().output;
    const int64_t width = shape_.width().output;
    const auto [index, line, column] = Locate(patch);
    const auto [lines, columns] =
        results.extents.emplace_back(std::array{static_cast<int>(std::min<int64_t>(size_, height - line)),
                                                static_cast<int>(std::min<int64_t>(size_, width - column))});
    for (int y = 0; y < lines; ++y) {
      for (int x = 0; x < columns; ++x) results.places.push_back((index * height + line + y) * width + column + x);
    }
  }

  // A few patches at a time, whose sums stay in the first cache.
  void HandOn(const WordJob& job, const Results& results, int64_t first_filter, int32_t* sums, SumSink sink) const {
    size_t first_place = 0;
    size_t count = 0;
    for (size_t i = 0; i < results.extents.size(); ++i) {
      const auto [lines, columns] = results.extents[i];
      TransformProducts(size_, job.sums + i * job.sums_stride, job.width, lines, columns, sums + count * job.width);
      count += static_cast<size_t>(lines) * columns;
      if (count < kPixelsAtOnce && i + 1 < results.extents.size()) continue;
      sink({sums, job.width, std::span(results.places).subspan(first_place, count), first_filter,
            std::min(job.width, shape_.filters - first_filter)});
      first_place += std::exchange(count, 0);
    }
  }

  void RunTasks(const ByteImage& image, const int32_t* panels, int64_t begin, int64_t end, SumSink sink) const {
    const int64_t positions = filter_->positions();
    const Segment depth{0, filter_->depth()};
    const int64_t position_words = block_patches_ * depth.length + 16;  // So that they use different sets of the cache.
    const int64_t panel_count = CeilDiv(shape_.filters, panel_width_);
    const Scratch patches(positions * position_words);
    const Scratch padded(positions * depth.length);
    const Scratch products(block_patches_ * positions * panel_width_);
    const Scratch sums((kPixelsAtOnce + 16) * panel_width_);
    std::vector<const std::byte*> rows;
    Results results;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first_filter = task % panel_count * panel_width_;
      if (task == begin || first_filter == 0) {
        const int64_t first = task / panel_count * block_patches_;
        rows.clear();
        results.extents.clear();
        results.places.clear();
        for (int64_t patch = first; patch < std::min(first + block_patches_, patches_); ++patch) {
          auto* const row = reinterpret_cast<int16_t*>(patches.data() + (patch - first) * depth.length);
          TransformPatch(image, patch, reinterpret_cast<std::byte*>(padded.data()), row, 2 * position_words);
          rows.push_back(reinterpret_cast<const std::byte*>(row));
          AddResults(patch, results);
        }
      }
      const int64_t width = PackedColumns(std::min(panel_width_, shape_.filters - first_filter));
      const WordJob job{.format = WordFormat::kShorts,
                        .rows = rows,
                        .segments = {&depth, 1},
                        .panel = panels + first_filter * positions * depth.length,
                        .width = width,
                        .sums = reinterpret_cast<int32_t*>(products.data()),
                        .sums_stride = positions * width,
                        .repeats = positions,
                        .left_step = position_words * 4,
                        .prefetches = true};
      MultiplyWords(job);
      HandOn(job, results, first_filter, reinterpret_cast<int32_t*>(sums.data()), sink);
    }
  }

  static constexpr size_t kPixelsAtOnce = 48;

  ConvShape shape_;
  int size_;
  std::shared_ptr<const PatchFilter> filter_;
  IntegerConvolution otherwise_;
  int64_t patches_;
  int64_t panel_width_;
  int64_t block_patches_ = 0;
};

}  // namespace

IntegerConvolution PrepareIntegerWinograd(const ConvShape& shape, const ByteFilter& filter, int size,
                                          IntegerConvolution otherwise) {
  return IntegerWinograd(shape, filter, size, std::move(otherwise));
}

// Costs are in products of int16 for one channel and filter.
std::optional<int> BestIntegerPatchSize(const ConvShape& shape, const ByteFilter& filter) {
  const auto is_plain = [](const WindowAxis& axis) { return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1; };
  constexpr int64_t kMostChannels = 1 << 16;
  if (!is_plain(shape.height()) || !is_plain(shape.width()) || shape.groups > 1 || !filter.filter.derive ||
      shape.channels < kFewestPatchChannels || shape.channels > kMostChannels)
    return std::nullopt;
  const bool has_bytes = HasByteDots() && filter.is_symmetric();
  if (has_bytes && kLeftBytesAreSigned) return std::nullopt;  // On Arm, bytes are eight times as fast as int16.
  // Each of these takes as long as that many products: transforming a value, and fetching a weight from memory.
  const double speed = HasByteDots() ? 2 : 1;
  const double transforms =
      speed * (6.0 / static_cast<double>(shape.filters) + 8.0 / static_cast<double>(shape.channels));
  const double fetch = speed * 14;
  const auto with_fetch = [&](double rows) { return std::max(rows, fetch) + fetch / 8; };
  double least = (has_bytes ? 4.5 : 9) * with_fetch(static_cast<double>(shape.output_pixels())) * 0.9;
  std::optional<int> best;
  for (const int size : {2, 4}) {
    const auto patches = static_cast<double>(CountPatches(shape, size));
    const double cost = (size + 2) * (size + 2) * (with_fetch(patches) + patches * transforms);
    if (cost < least) std::tie(least, best) = std::pair(cost, size);
  }
  return best;
}

}  // namespace tensorctl::cpu
