// float32 functions over contiguous memory, on the calling thread. An output may be an input.
#pragma once

#include <cstdint>

#include "kernels/common/float_function.h"
#include "kernels/cpu/epilogue.h"

namespace tensorctl::cpu {

// An argument's values for a block of rows. Arrays of these are left uninitialized, since a small run would notice.
struct FloatOperand {
  const float* data;
  int64_t row_stride;
  bool is_per_row;  // One value stands for a whole row.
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

// Of `count` complex numbers.
void Magnitudes(const float* pairs, float* out, int64_t count);

// The steps of an epilogue from its activation on.
inline void Activate(const Destination& out, int64_t rows, int64_t columns) {
  const Epilogue& epilogue = *out.epilogue;
  const auto apply = [&](FloatFunction function, const float* second, int64_t stride) {
    Apply(function, {{{out.data, out.row_stride}, {second, stride}}, out.data, out.row_stride, rows, columns});
  };
  if (epilogue.activation != FloatFunction::kIdentity)
    apply(epilogue.activation, epilogue.slope.empty() ? nullptr : &epilogue.slope[out.first_column], 0);
  if (!epilogue.late_scale.empty()) apply(FloatFunction::kMul, &epilogue.late_scale[out.first_column], 0);
  if (!epilogue.late_bias.empty()) apply(FloatFunction::kAdd, &epilogue.late_bias[out.first_column], 0);
  if (epilogue.has_late_residual) apply(FloatFunction::kAdd, out.residual, out.row_stride);
}

}  // namespace tensorctl::cpu
