// A convolution over height and width as a GEMM of words; see simd/words.h. The input is first staged: converted, and
// padded so that every tap lies at a fixed offset from a pixel's first. The sums are handed on a block at a time, while
// they are in the cache.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/simd/rescaling.h"
#include "kernels/cpu/simd/words.h"

namespace tensorctl::cpu {

// Several threads call it, each with other sums.
using SumSink = FunctionRef<void(const SumBlock&)>;

// Where an output pixel is among the rows of the whole result.
struct PixelPlaces {
  int64_t first = 0;
  int64_t image_stride;
  int64_t line_stride;
  int64_t pixel_stride = 1;

  static PixelPlaces InOrder(const Window& window) {
    return {0, window.height().output * window.width().output, window.width().output};
  }

  bool operator==(const PixelPlaces&) const = default;
};

struct WordInput {
  const std::byte* data;
  int64_t element_size;
  FunctionRef<void(const std::byte* from, int64_t count, std::byte* to)> convert;
  int32_t zero = 0;  // The staged value that stands for 0. Only with kBytes may it be another.
};

struct WordFilter {
  Filter filter;
  std::string form;  // Tells apart the ways in which one tensor is read.
  // Writes the values of one filter under some neighbouring taps, in the format of the words.
  std::function<void(int64_t filter, int64_t first_tap, int64_t taps, std::byte* to)> read;
};

// Threads may share one. `pad_before` may be negative.
class WordConvolution {
 public:
  WordConvolution(const ConvShape& shape, WordFormat format, WordFilter filter, const PixelPlaces& places);

  void Run(const WordInput& input, SumSink sink) const;

 private:
  // The filters of one panel, which lie in one group.
  struct Panel {
    int64_t first_filter;
    int64_t filters;
    int64_t width;
    int64_t offset;  // In words. After the steps of the depth comes a row with the sum of each column.
  };

  struct Rows {
    std::vector<const std::byte*> starts;
    std::vector<int64_t> places;
  };

  void CutDepth();
  void CutTasks();
  void Pack(const Panel& panel, int32_t* words) const;
  const int32_t* KeptPanels() const;
  void StageImage(const WordInput& input, std::byte* staged) const;
  void FindRows(const WordInput& input, int64_t block, std::byte* staged, Rows& rows) const;
  void RunTasks(const WordInput& input, std::byte* image, const int32_t* panels, int64_t begin, int64_t end,
                SumSink sink) const;

  ConvShape shape_;
  WordFormat format_;
  WordFilter filter_;
  PixelPlaces places_;
  int64_t value_size_;
  bool is_pointwise_;  // Each task then stages its own rows.
  int64_t taps_per_segment_ = 1;
  std::vector<Segment> segments_;
  int64_t depth_ = 0;  // In words.
  std::vector<Panel> panels_;
  int64_t packed_words_ = 0;
  int64_t block_rows_ = 0;
  int64_t blocks_ = 0;
  std::shared_ptr<const LazyCopy> packed_;
};

}  // namespace tensorctl::cpu
