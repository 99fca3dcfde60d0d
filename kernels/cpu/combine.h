// The six ways to combine two numbers that elementwise, reduction, scatter, segment and cumulative ops share.
#pragma once

#include <cstdint>

#include "kernels/cpu/element_loop.h"

namespace tensorctl::cpu {

// On bool, kMin is "and", and kMax and kAdd are "or". kMin and kMax pass a NaN on.
enum class Combine { kAdd, kSubtract, kMultiply, kDivide, kMin, kMax };

// Takes the half types too, and kAdd joins strings. Integer division truncates, and refuses a zero.
ElementLoop CombineLoop(Combine how, DType dtype);

// Combines a row of one element or more into one. Null but for the common dtypes: a CombineLoop serves the rest.
using RowLoop = void (*)(const void* row, int64_t length, void* out);
RowLoop RowLoopOf(Combine how, DType dtype);

// The scalar that changes nothing when combined with: for kMax, minus infinity or the lowest integer.
Tensor IdentityOf(Combine how, DType dtype);

// Combines a dense [outer, length, inner] along its middle axis into `out`, [outer, inner]. `length` is at least 1.
void ReduceMiddleAxis(Combine how, const Tensor& input, int64_t outer, int64_t length, int64_t inner, Tensor& out);

// a / b, truncated for integers, where the lowest value over -1 wraps instead of trapping.
template <class T>
T Quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) Fail("integer division by zero");
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return -a;
  }
  return a / b;
}

}  // namespace tensorctl::cpu
