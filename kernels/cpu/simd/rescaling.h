// Loops that end in quantized values, on the calling thread. They give the bits of kernels/common/fixed_point.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/common/fixed_point.h"
#include "lib/base/dtype.h"

namespace tensorctl::cpu {

// The last step: add the zero point, and clamp to bounds within the dtype's.
struct QuantizedResult {
  DType dtype;  // int8, uint8 or int16.
  int32_t zero_point;
  int32_t lowest;
  int32_t highest;
};

// Some rows of a GEMM's sums. Each may be read up to the next whole vector.
struct SumBlock {
  const int32_t* sums;
  int64_t stride;
  std::span<const int64_t> rows;  // Where each is in the whole result.
  int64_t first_column;
  int64_t columns;
};

// By column, with room for kMostLanes past the last. With p = sum * mantissa + addend, an 8-bit result is
//
//   (p >> 32) >> shift                                  if there are no halves, and else
//   (y + half - (y < 0 ? 1 : 0)) >> shift, y = p >> 31
struct ColumnScales {
  std::vector<int32_t> mantissas;
  std::vector<int64_t> addends[2];  // Of the even columns, and of the odd ones.
  std::vector<int32_t> shifts;
  std::vector<int32_t> halves;
};

void RequantizeSums(const SumBlock& block, const ColumnScales& scales, const QuantizedResult& result, std::byte* out,
                    int64_t out_stride);

// With a and b less their zero points:
enum class QuantizedBinary {
  kAdd,  // Rescale(Rescale(a << headroom, first) + Rescale(b << headroom, second), last)
  kSub,
  kSquaredDifference,
  kMul,    // Rescale(a * b, last)
  kPrelu,  // a >= 0 ? Rescale(a, first) : Rescale(a * b, last)
};

struct QuantizedBinaryPlan {
  QuantizedBinary op;
  int32_t zero_points[2];
  int headroom = 0;
  Multiplier first;
  Multiplier second;
  Multiplier last;
  QuantizedResult result;  // The operands have its dtype.
};

void CombineQuantized(const QuantizedBinaryPlan& plan, const std::byte* a, const std::byte* b, int64_t count,
                      std::byte* out);

// Rounds x / scale, or x * scale if it `multiplies`, as QuantizeValue does.
void QuantizeFloats(const float* in, float scale, bool multiplies, const QuantizedResult& result, int64_t count,
                    std::byte* out);

}  // namespace tensorctl::cpu
