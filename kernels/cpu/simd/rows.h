// float32 softmax and normalization along contiguous rows, on the calling thread. An output may be an input.
#pragma once

#include <cstdint>

#include "kernels/cpu/simd/functions.h"

namespace tensorctl::cpu {

void SoftmaxRow(const float* in, float* out, int64_t count, bool logarithm);

// Softmax but for its division: each value becomes exp(value - the row's largest), and each factor 1 / the row's sum.
// Rows have room for whole vectors.
void ExponentiateRows(float* data, int64_t stride, int64_t rows, int64_t columns, float* factors);

// For the functions of which IsRowReduction holds.
void ReduceRows(FloatFunction function, const FloatRows& block);

float DotOfRows(const float* first, const std::byte* unaligned, int64_t count);

struct Moments {
  float mean;
  float variance;
};
Moments MomentsOfRow(const float* in, int64_t count);

// out = (in - mean) * factor + offset
void StandardizeRow(const float* in, float* out, int64_t count, float mean, float factor, float offset);

}  // namespace tensorctl::cpu
