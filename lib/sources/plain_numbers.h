// The numbers of a typed table, as doubles.
#pragma once

#include <cmath>
#include <type_traits>

#include "lib/base/dispatch.h"

namespace tensorctl {

// Of an aligned tensor. False for other dtypes than reals and bool, and for an integer beyond `largest_integer`.
inline bool WidenNumbers(const Tensor& values, int64_t first, int64_t count, double largest_integer, double* out) {
  if (!(kReals | kBools).contains(values.dtype())) return false;
  return Dispatch<kReals | kBools>(values.dtype(), [&]<class T>() {
    const T* from = values.data<T>() + first;
    for (int64_t i = 0; i < count; ++i) {
      out[i] = static_cast<double>(from[i]);
      if (std::is_integral_v<T> && std::abs(out[i]) >= largest_integer) return false;
    }
    return true;
  });
}

}  // namespace tensorctl
