// The numbers of a typed table, as doubles.
#pragma once

#include <cmath>
#include <span>
#include <type_traits>

#include "lib/base/dispatch.h"
#include "lib/sources/item.h"

namespace tensorctl {

// For each item, `width` values of an aligned tensor from start_of(its row) on, to rows that are `stride` apart. False
// for other dtypes than reals and bool, and for an integer as large as `exact_limit`.
template <class StartOf>
bool WidenNumbers(const Tensor& values, std::span<const Item> items, const StartOf& start_of, int64_t width,
                  double exact_limit, double* out, int64_t stride) {
  if (!(kReals | kBools).contains(values.dtype())) return false;
  return Dispatch<kReals | kBools>(values.dtype(), [&]<class T>() {
    const T* all = values.data<T>();
    for (const Item& item : items) {
      const T* from = all + start_of(item.row);
      for (int64_t i = 0; i < width; ++i) {
        out[i] = static_cast<double>(from[i]);
        if (std::is_integral_v<T> && std::abs(out[i]) >= exact_limit) return false;
      }
      out += stride;
    }
    return true;
  });
}

}  // namespace tensorctl
