// Exact sums of the products of 8-bit values, less their zero points, over height and width. Whichever way they are
// made, the sums are the same. Those past int32 wrap.
#pragma once

#include <functional>
#include <optional>

#include "kernels/cpu/word_convolution.h"

namespace tensorctl::cpu {

// The zero point is one of the dtype's values, and stands in for the padding.
struct ByteImage {
  const std::byte* data;
  bool is_signed;
  int32_t zero_point;
};

// An int8 or uint8 tensor, and where a value is in it. Each zero point is within 256 of every value.
struct ByteFilter {
  Filter filter;
  std::vector<int32_t> zero_points;  // One, or one for each filter.
  int64_t filter_stride;
  int64_t tap_stride;
  int64_t channel_stride;

  // [filters, taps..., channels], as TFLite has it.
  static ByteFilter FiltersFirst(Filter filter, std::vector<int32_t> zero_points, int64_t taps, int64_t channels) {
    return {std::move(filter), std::move(zero_points), taps * channels, channels, 1};
  }
  // [taps..., channels, filters], as TensorFlow has it.
  static ByteFilter FiltersLast(Filter filter, std::vector<int32_t> zero_points, int64_t channels, int64_t filters) {
    return {std::move(filter), std::move(zero_points), 1, channels * filters, filters};
  }

  bool is_signed() const { return StorageType(filter.tensor.dtype()) == DType::kInt8; }
  bool is_symmetric() const;  // int8, with zero points of 0.
  std::string form() const;
  // The first `count` channels under one tap, less the zero point. If the channels are innermost, it may go on to the
  // next taps.
  void Read(int64_t index, int64_t tap, int64_t count, int16_t* to) const;
};

// Threads may call one at the same time. A block's rows are the output's pixels, and its columns the filters.
using IntegerConvolution = std::function<void(const ByteImage&, SumSink)>;

// Picks the fastest way. No tensor is empty.
IntegerConvolution PrepareIntegerConvolution(const ConvShape& shape, const ByteFilter& filter);

// Its input is `shape`'s output. So the filter's channels are `shape.filters`, and its filters `shape.channels`.
IntegerConvolution PrepareIntegerTransposedConvolution(const ConvShape& shape, const ByteFilter& filter);

// The ways that PrepareIntegerConvolution picks from.
IntegerConvolution PrepareDirectIntegerConvolution(const ConvShape& shape, const ByteFilter& filter);
// For one channel per group.
IntegerConvolution PrepareIntegerDepthwise(const ConvShape& shape, const ByteFilter& filter);
// `size` is that of simd/integer_patches.h, and `otherwise` runs where the sums might not be exact, or until the
// filter's transform pays.
IntegerConvolution PrepareIntegerWinograd(const ConvShape& shape, const ByteFilter& filter, int size,
                                          IntegerConvolution otherwise);
std::optional<int> BestIntegerPatchSize(const ConvShape& shape, const ByteFilter& filter);

}  // namespace tensorctl::cpu
