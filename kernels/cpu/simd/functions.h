// float32 functions over contiguous memory, on the calling thread. An output may be an input.
#pragma once

#include <cstdint>

#include "kernels/common/float_function.h"
#include "kernels/cpu/epilogue.h"

namespace tensorctl::cpu {

// Operands for a block of rows, each with its own distance from one row to the next.
struct FloatRows {
  const float* first;
  int64_t first_stride;
  const float* second;  // A function of one argument does not read it.
  int64_t second_stride;
  float* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
};

void Apply(FloatFunction function, const FloatRows& operands);

// The last step of an epilogue.
inline void Activate(const Destination& out, int64_t rows, int64_t columns) {
  const Epilogue& epilogue = *out.epilogue;
  if (epilogue.activation == FloatFunction::kIdentity) return;
  const float* slope = epilogue.slope.empty() ? nullptr : epilogue.slope.data() + out.first_column;
  Apply(epilogue.activation, {out.data, out.row_stride, slope, 0, out.data, out.row_stride, rows, columns});
}

void SoftmaxRow(const float* in, float* out, int64_t count, bool logarithm);

struct Moments {
  float mean;
  float variance;
};
Moments MomentsOfRow(const float* in, int64_t count);

// out = (in - mean) * factor + offset
void StandardizeRow(const float* in, float* out, int64_t count, float mean, float factor, float offset);

}  // namespace tensorctl::cpu
