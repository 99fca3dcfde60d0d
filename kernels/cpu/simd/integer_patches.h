// Winograd's transforms for 3x3 filters of 8-bit values, along the channels. A patch of `size` + 2 pixels a side gives
// `size` results a side, which is 2 or 4.
//
// The filter's transform is scaled to have integer entries, so the results come out times 4 or 576. All sums wrap, and
// the factor is taken off exactly: 9 has an inverse modulo 2^32, and the powers of 2 cost the result's top bits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorctl::cpu {

inline constexpr int64_t kFewestPatchChannels = 16;

// The results must be smaller than this in magnitude.
constexpr int64_t PatchResultBound(int size) { return int64_t{1} << (size == 2 ? 29 : 25); }
// And so must the weights, for their transform to fit int16.
constexpr int64_t PatchWeightBound(int size) { return size == 2 ? 3640 : 227; }

// Strides count elements. Position i of the transform is `out_stride` * i from `out`.
struct BytePatch {
  const std::byte* pixels;
  bool is_signed;
  int16_t zero_point;
  int64_t line_stride;
  int64_t channels;
};
void TransformBytePatch(int size, const BytePatch& patch, int16_t* out, int64_t out_stride);

// From nine taps of `channels` weights each.
void TransformShortFilter(int size, const int16_t* taps, int64_t channels, int16_t* out, int64_t out_stride);

// `products` has a row of `width`, which is whole vectors, for each position. `sums` gets one for each result in the
// first `lines` and `columns` of the patch.
void TransformProducts(int size, const int32_t* products, int64_t width, int lines, int columns, int32_t* sums);

}  // namespace tensorctl::cpu
