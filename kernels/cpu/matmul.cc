#include "kernels/cpu/matmul.h"

#include <algorithm>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/lapack.h"
#include "lib/base/dispatch.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

template <class T>
std::vector<T> Transposed(const T* matrix, int64_t rows, int64_t columns) {
  std::vector<T> result(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) result[column * rows + row] = matrix[row * columns + column];
  }
  return result;
}

// std::complex's own product checks for NaN, which keeps a loop from being vectorized.
template <class T>
T Times(T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  } else {
    return a * b;
  }
}

template <class T>
void Multiply(const MatMulShape& shape, const T* a, const T* b, T* out) {
  const std::vector<T> right = shape.transpose_b ? Transposed(b, shape.n, shape.k) : std::vector<T>();
  if (shape.transpose_b) b = right.data();
  // A block of b stays in the cache for all of a task's rows.
  const int64_t block = std::max<int64_t>(16384 / std::max<int64_t>(shape.n, 1), 8);
  ParallelFor(shape.m, static_cast<double>(shape.n * shape.k), [&](int64_t begin, int64_t end) {
    std::fill(out + begin * shape.n, out + end * shape.n, T());
    for (int64_t first = 0; first < shape.k; first += block) {
      for (int64_t row = begin; row < end; ++row) {
        T* __restrict sums = out + row * shape.n;
        for (int64_t step = first; step < std::min(first + block, shape.k); ++step) {
          const T left = a[row * shape.k + step];
          for (int64_t i = 0, n = shape.n; i < n; ++i) sums[i] += Times(left, b[step * n + i]);
        }
      }
    }
  });
}

void Multiply(const MatMulShape& shape, const float* a, const float* b, float* out) {
  const Segment whole{0, shape.k};
  const MatrixView right{reinterpret_cast<const std::byte*>(b), shape.k, shape.n, shape.transpose_b ? 1 : shape.n,
                         shape.transpose_b ? shape.k : 1};
  GemmPlan(RowLayout::Strided(shape.m, shape.k), {&whole, 1}, shape.n, ThreadCount()).Run(a, right, {out, shape.n});
}

}  // namespace

void MatMul(DType dtype, const MatMulShape& shape, const void* a, const void* b, void* out) {
  if (lapack::MatMul(dtype, shape, a, b, out)) return;
  Dispatch<kNumbers>(dtype, [&]<class T>() {
    const T* left = static_cast<const T*>(a);
    const std::vector<T> transposed = shape.transpose_a ? Transposed(left, shape.k, shape.m) : std::vector<T>();
    Multiply(shape, shape.transpose_a ? transposed.data() : left, static_cast<const T*>(b), static_cast<T*>(out));
  });
}

}  // namespace tensorctl::cpu
