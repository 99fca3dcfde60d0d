// Householder reflections I - tau v v*, on column-major matrices of double or std::complex<double>.
#pragma once

#include <cstdint>

namespace tensorctl::cpu {

template <class T>
struct Reflection {
  const T* tail;  // Of v, whose first element is 1.
  T tau;

  // `stride` is the distance between columns.
  void ApplyOnTheLeft(T* matrix, int64_t rows, int64_t columns, int64_t stride) const;
  // `scratch` has room for a column.
  void ApplyOnTheRight(T* matrix, int64_t rows, int64_t columns, int64_t stride, T* scratch) const;
};

}  // namespace tensorctl::cpu
