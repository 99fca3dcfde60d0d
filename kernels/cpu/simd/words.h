// The innermost loops of GEMMs on narrow numbers. A 32-bit word holds the values of two or four steps of the depth,
// and one instruction multiplies two words and adds all the products to a 32-bit sum. None of them saturates.
// Panels are those of tiles.h, with a word in the place of each float.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/simd/tiles.h"

namespace tensorctl::cpu {

enum class WordFormat {
  kShorts,     // Two int16.
  kBytes,      // Four bytes, of which those in the panels are signed. It needs HasByteDots.
  kBFloat16s,  // Two bfloat16, whose sums are floats. It needs HasBFloat16Dots, or the plain target.
};

// Whether the left operand of kBytes is int8, or else uint8.
#if defined(__aarch64__)
inline constexpr bool kLeftBytesAreSigned = true;
#else
inline constexpr bool kLeftBytesAreSigned = false;
#endif

inline constexpr int kWordTileRows = 6;

struct WordJob {
  WordFormat format;
  std::span<const std::byte* const> rows;
  std::span<const Segment> segments;  // Offsets count bytes, and lengths count words.
  const int32_t* panel;
  int64_t width;                   // Of the panel: whole vectors.
  const int32_t* start = nullptr;  // What each column's sums start from; null for zeros.
  int32_t* sums;
  int64_t sums_stride;
  // The whole may be repeated with the panel that follows, rows `left_step` bytes on, and the next `width` sums.
  int64_t repeats = 1;
  int64_t left_step = 0;
  bool prefetches = false;  // Fetches what follows each panel into the cache along the way.
};

void MultiplyWords(const WordJob& job);

// One line of a depthwise convolution, with kShorts. A word holds one channel's values under two taps.
struct DepthwiseWordJob {
  std::span<const int32_t* const> taps;  // For each pair of taps, the words of the first pixel.
  int64_t pixel_stride;
  int64_t pixels;
  int64_t width;           // The channels, rounded up to whole vectors. All of them are read.
  const int32_t* weights;  // A row of `width` for each pair of taps.
  const int32_t* start;
  int32_t* sums;  // Rows of `width`, with room for three more than there are pixels.
};

void MultiplyDepthwiseWords(const DepthwiseWordJob& job);

// For so few rows that packing would not pay: sums[i] is `left` times row i of `right`, which is read where it lies.
void MultiplyByRows(const int16_t* left, const int8_t* right, int64_t depth, int64_t count, int32_t* sums);

// Rounds to the nearest.
void NarrowToBFloat16(const std::byte* floats, int64_t count, uint16_t* out);

// Applies the whole epilogue to rows of sums, `stride` floats apart, which are whole vectors long.
void FinishSums(const float* sums, int64_t stride, int64_t rows, int64_t columns, const Destination& out);

}  // namespace tensorctl::cpu
