// Matmuls in every numeric dtype but the halves, on all threads.
#pragma once

#include <cstdint>

#include "lib/base/dtype.h"

namespace tensorctl::cpu {

// out[m,n] = a[m,k] * b[k,n], each row-major and dense. A transposed operand is stored as [k,m] or [n,k].
struct MatMulShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;
};

void MatMul(DType dtype, const MatMulShape& shape, const void* a, const void* b, void* out);

}  // namespace tensorctl::cpu
