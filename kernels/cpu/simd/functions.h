// float32 functions over contiguous memory, on the calling thread. An output may be an input.
#pragma once

#include <cstdint>

#include "kernels/common/float_function.h"
#include "kernels/cpu/epilogue.h"

namespace tensorctl::cpu {

// An argument's values for a block of rows.
struct FloatOperand {
  const float* data = nullptr;
  int64_t row_stride = 0;
  bool is_per_row = false;  // One value stands for a whole row.
};

struct FloatRows {
  FloatOperand operands[3];  // As many as the function has.
  float* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
};

// Not for the row reductions, which rows.h has.
void Apply(FloatFunction function, const FloatRows& block);

// erfinv(x), or with `is_normal_quantile` ndtri(x). It gives NaN in the far tails too, for the caller to mend.
void InvertErf(const float* in, float* out, int64_t count, bool is_normal_quantile);

// The last step of an epilogue.
inline void Activate(const Destination& out, int64_t rows, int64_t columns) {
  const Epilogue& epilogue = *out.epilogue;
  if (epilogue.activation == FloatFunction::kIdentity) return;
  const float* slope = epilogue.slope.empty() ? nullptr : epilogue.slope.data() + out.first_column;
  Apply(epilogue.activation, {{{out.data, out.row_stride}, {slope}}, out.data, out.row_stride, rows, columns});
}

}  // namespace tensorctl::cpu
