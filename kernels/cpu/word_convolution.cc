// A task is a block of rows and one panel. A segment that does not fill its last word reads on into the next values,
// which meet weights of zero.
#include "kernels/cpu/word_convolution.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

constexpr int64_t kWordSize = sizeof(int32_t);
constexpr int64_t kWidestPanel = 4 * kMostLanes;
// Weights of up to this many bytes stay in the second cache while short blocks of rows pass by. Larger ones are read
// once for each block, which is then as long as that cache allows.
constexpr int64_t kResidentBytes = 192 << 10;
constexpr int64_t kShortBlockRows = 96;
constexpr int64_t kLongBlockRows = 216;

bool ReadsOnePixel(const ConvShape& shape) {
  return std::ranges::all_of(shape.axes, [](const WindowAxis& axis) {
    return axis.taps == 1 && axis.pad_before == 0 && axis.reach() <= axis.input;
  });
}

}  // namespace

WordConvolution::WordConvolution(const ConvShape& shape, WordFormat format, WordFilter filter,
                                 const PixelPlaces& places)
    : shape_(shape),
      format_(format),
      filter_(std::move(filter)),
      places_(places),
      value_size_(format == WordFormat::kBytes ? 1 : 2),
      is_pointwise_(ReadsOnePixel(shape)) {
  CutDepth();
  CutTasks();
  const std::string name = fmt::format("words {} {} {} {} {} {}", filter_.form, static_cast<int>(format), shape.groups,
                                       shape.filters, taps_per_segment_, depth_);
  packed_ = filter_.filter.Derived<LazyCopy>(name, [&] { return std::make_shared<LazyCopy>(filter_.filter.tensor); });
  filter_.filter.derive = nullptr;
}

void WordConvolution::CutDepth() {
  const WindowAxis& width = shape_.width();
  if (shape_.groups == 1 && width.dilation == 1) taps_per_segment_ = width.taps;
  const int64_t length = CeilDiv(taps_per_segment_ * shape_.channels / shape_.groups * value_size_, kWordSize);
  for (int64_t tap = 0; tap < shape_.taps(); tap += taps_per_segment_) {
    const int64_t pixel =
        tap / width.taps * shape_.height().dilation * width.reach() + tap % width.taps * width.dilation;
    segments_.push_back({pixel * shape_.channels * value_size_, length});
    depth_ += length;
  }
}

void WordConvolution::CutTasks() {
  const int64_t width = PanelShapeOfTarget().width;
  const int64_t per_group = shape_.filters / shape_.groups;
  for (int64_t first = 0; first < shape_.filters; first += panels_.back().filters) {
    const int64_t count = std::min(width, per_group - first % per_group);
    panels_.push_back({first, count, PackedColumns(count), packed_words_});
    packed_words_ += MultiplyDims(depth_ + 1, panels_.back().width);
  }
  const int64_t row_bytes = is_pointwise_ ? depth_ * kWordSize : shape_.channels * value_size_;
  const bool is_resident = packed_words_ * kWordSize <= kResidentBytes;
  const int64_t most = std::clamp<int64_t>((is_resident ? 24 << 10 : 216 << 10) / row_bytes, 4 * kWordTileRows,
                                           is_resident ? kShortBlockRows : kLongBlockRows);
  const int64_t rows = shape_.output_pixels();
  // With few panels, only more blocks can keep the threads busy.
  const int64_t blocks = std::max(CeilDiv(rows, most), CeilDiv(2 * ThreadCount(), std::ssize(panels_)));
  block_rows_ = CeilDiv(CeilDiv(rows, blocks), kWordTileRows) * kWordTileRows;
  blocks_ = CeilDiv(rows, block_rows_);
}

void WordConvolution::Pack(const Panel& panel, int32_t* words) const {
  const Scratch room(panel.filters * depth_);
  auto* const rows = reinterpret_cast<int32_t*>(room.data());
  int32_t* to = rows;
  for (int64_t filter = panel.first_filter; filter < panel.first_filter + panel.filters; ++filter) {
    for (int64_t tap = 0; tap < shape_.taps(); tap += taps_per_segment_, to += segments_[0].length) {
      to[segments_[0].length - 1] = 0;
      filter_.read(filter, tap, taps_per_segment_, reinterpret_cast<std::byte*>(to));
    }
  }
  TransposeToPanel(reinterpret_cast<const std::byte*>(rows), depth_, depth_, panel.filters,
                   reinterpret_cast<float*>(words));
  if (format_ != WordFormat::kBytes) return;
  std::fill_n(rows, depth_, 0x01010101);
  const auto* const ones = reinterpret_cast<const std::byte*>(rows);
  const Segment all{0, depth_};
  MultiplyWords({format_, {&ones, 1}, {&all, 1}, words, panel.width, nullptr, words + depth_ * panel.width});
}

// Null in a first run that would use each panel only once or twice: its tasks pack for themselves.
const int32_t* WordConvolution::KeptPanels() const {
  const auto pack_all = [&](float* words) {
    ParallelFor(std::ssize(panels_), static_cast<double>(depth_ * panels_[0].width), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) Pack(panels_[i], reinterpret_cast<int32_t*>(words) + panels_[i].offset);
    });
  };
  return reinterpret_cast<const int32_t*>(blocks_ > 2 ? packed_->Kept(packed_words_, pack_all)
                                                      : packed_->IfUsedBefore(packed_words_, pack_all));
}

// The copy is reach() long on each axis.
void WordConvolution::StageImage(const WordInput& input, std::byte* staged) const {
  const WindowAxis& height = shape_.height();
  const WindowAxis& width = shape_.width();
  const int64_t first = std::clamp<int64_t>(width.pad_before, 0, width.reach());
  const int64_t end = std::clamp(width.pad_before + width.input, first, width.reach());
  const int64_t pixel_bytes = shape_.channels * value_size_;
  const int64_t line_bytes = width.reach() * pixel_bytes;
  ParallelFor(
      shape_.batch * height.reach(), 30 + static_cast<double>(line_bytes) / 12, [&](int64_t begin, int64_t stop) {
        for (int64_t line = begin; line < stop; ++line) {
          std::byte* const to = staged + line * line_bytes;
          const int64_t y = line % height.reach() - height.pad_before;
          if (!height.Contains(y) || first == end) {
            std::memset(to, input.zero, line_bytes);
            continue;
          }
          const int64_t pixel = (line / height.reach() * height.input + y) * width.input + first - width.pad_before;
          std::memset(to, input.zero, first * pixel_bytes);
          input.convert(input.data + pixel * shape_.channels * input.element_size, (end - first) * shape_.channels,
                        to + first * pixel_bytes);
          std::memset(to + end * pixel_bytes, input.zero, line_bytes - end * pixel_bytes);
        }
      });
}

// `staged` is the whole image, or room for the block's rows if it is pointwise. Those are converted here.
void WordConvolution::FindRows(const WordInput& input, int64_t block, std::byte* staged, Rows& rows) const {
  const WindowAxis& height = shape_.height();
  const WindowAxis& width = shape_.width();
  const int64_t first = block * block_rows_;
  const int64_t count = std::min(block_rows_, shape_.output_pixels() - first);
  const int64_t lines = is_pointwise_ ? height.input : height.reach();
  const int64_t line_pixels = is_pointwise_ ? width.input : width.reach();
  const int64_t pixel_bytes = shape_.channels * value_size_;
  const bool is_one_run = is_pointwise_ && shape_.output_pixels() == shape_.input_pixels();
  const auto convert = [&](int64_t pixel, int64_t pixels, std::byte* to) {
    input.convert(input.data + pixel * shape_.channels * input.element_size, pixels * shape_.channels, to);
  };
  if (is_one_run) convert(first, count, staged);
  rows.starts.resize(count);
  rows.places.resize(count);
  if (is_one_run && places_ == PixelPlaces::InOrder(shape_)) {
    std::iota(rows.places.begin(), rows.places.end(), first);
    std::ranges::generate(rows.starts,
                          [next = staged, pixel_bytes]() mutable { return std::exchange(next, next + pixel_bytes); });
    return;
  }
  int64_t x = first % width.output;
  int64_t y = first / width.output % height.output;
  int64_t image = first / width.output / height.output;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t source = (image * lines + y * height.stride) * line_pixels + x * width.stride;
    if (is_pointwise_ && !is_one_run) convert(source, 1, staged + i * pixel_bytes);
    rows.starts[i] = staged + (is_pointwise_ ? i : source) * pixel_bytes;
    rows.places[i] = places_.first + image * places_.image_stride + y * places_.line_stride + x * places_.pixel_stride;
    if (++x < width.output) continue;
    x = 0;
    if (++y < height.output) continue;
    y = 0;
    ++image;
  }
}

void WordConvolution::RunTasks(const WordInput& input, std::byte* image, const int32_t* panels, int64_t begin,
                               int64_t end, SumSink sink) const {
  thread_local Rows rows;
  const int64_t widest = panels_[0].width;
  const Scratch own_rows(is_pointwise_ ? block_rows_ * shape_.channels * value_size_ / kWordSize + 2 : 0);
  const Scratch own_panel(panels == nullptr ? (depth_ + 1) * widest : 0);
  const Scratch sums(block_rows_ * widest);
  std::vector<Segment> of_group;
  for (int64_t task = begin; task < end; ++task) {
    const Panel& panel = panels_[task % std::ssize(panels_)];
    if (task == begin || panel.first_filter == 0)
      FindRows(input, task / std::ssize(panels_), is_pointwise_ ? reinterpret_cast<std::byte*>(own_rows.data()) : image,
               rows);
    if (panels == nullptr) Pack(panel, reinterpret_cast<int32_t*>(own_panel.data()));
    WordJob job{.format = format_,
                .rows = rows.starts,
                .segments = segments_,
                .panel = panels != nullptr ? panels + panel.offset : reinterpret_cast<int32_t*>(own_panel.data()),
                .width = panel.width,
                .sums = reinterpret_cast<int32_t*>(sums.data()),
                .sums_stride = panel.width,
                .prefetches = panels != nullptr && packed_words_ * kWordSize > kResidentBytes / 4};
    if (shape_.groups > 1) {
      const int64_t group = panel.first_filter / (shape_.filters / shape_.groups);
      of_group = segments_;
      for (Segment& segment : of_group) segment.offset += group * (shape_.channels / shape_.groups) * value_size_;
      job.segments = of_group;
    }
    int32_t start[kWidestPanel];
    if (input.zero != 0) {
      for (int64_t i = 0; i < panel.width; ++i) start[i] = -input.zero * job.panel[depth_ * panel.width + i];
      job.start = start;
    }
    MultiplyWords(job);
    sink({job.sums, panel.width, rows.places, panel.first_filter, panel.filters});
  }
}

void WordConvolution::Run(const WordInput& input, SumSink sink) const {
  const int64_t staged_pixels = MultiplyDims(shape_.batch * shape_.height().reach(), shape_.width().reach());
  const Scratch room(is_pointwise_ ? 0 : MultiplyDims(staged_pixels, shape_.channels * value_size_) / kWordSize + 2);
  auto* const image = reinterpret_cast<std::byte*>(room.data());
  if (!is_pointwise_) StageImage(input, image);
  const int32_t* const panels = KeptPanels();
  const int64_t rows = std::min(block_rows_, shape_.output_pixels()) + (panels == nullptr ? 16 : 1);
  const auto cost = static_cast<double>(rows * (depth_ + 8) * panels_[0].width) / 14;
  const auto first_rows = static_cast<double>(rows * (is_pointwise_ ? depth_ + 8 : 8)) / 2;
  ParallelFor(blocks_ * std::ssize(panels_), cost, 500 + first_rows,
              [&](int64_t begin, int64_t end) { RunTasks(input, image, panels, begin, end, sink); });
  if (panels == nullptr) packed_->ReleaseSource();
}

}  // namespace tensorctl::cpu
