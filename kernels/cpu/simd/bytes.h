// Loops over 8-bit values, on the calling thread. `is_signed` tells int8 from uint8.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tensorctl::cpu {

// out[i] = in[i] - zero_point
void WidenBytes(const std::byte* in, bool is_signed, int16_t zero_point, int64_t count, int16_t* out);

// Makes uint8 of int8 or the reverse, by adding or subtracting 128.
void FlipSigns(const std::byte* in, int64_t count, std::byte* out);

// For each of `rows` rows, whose starts are `stride` bytes apart: out gets first[i] and second[i] as two int16.
struct BytePairs {
  const std::byte* first;
  const std::byte* second;
  bool is_signed;
  int64_t count;
  int64_t rows = 1;
  int64_t stride = 0;
};
void InterleaveBytes(const BytePairs& pairs, int32_t* out);

// out[i] = table[in[i] as a uint8]
void LookUpBytes(const std::byte* in, const std::byte* table, int64_t count, std::byte* out);

// The elementwise maximum of one or more sources.
void MaxOfBytes(std::span<const std::byte* const> sources, bool is_signed, int64_t count, std::byte* out);

// sums[i] += in[i]
void AccumulateBytes(const std::byte* in, bool is_signed, int64_t count, int32_t* sums);

}  // namespace tensorctl::cpu
