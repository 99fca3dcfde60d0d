// The operations are in Eigen's order. Keep it, since rounding can decide the phase of an eigenvector.
#include "kernels/cpu/reflections.h"

#include <algorithm>
#include <complex>
#include <vector>

namespace tensorctl::cpu {
namespace {

using Complex = std::complex<double>;

double Conjugate(double x) { return x; }
Complex Conjugate(Complex x) { return std::conj(x); }

// std::complex's own product checks for NaN, which keeps a loop from being vectorized.
double Times(double a, double b) { return a * b; }
Complex Times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// Takes several columns at once, so that their sums do not wait for each other.
template <int kColumns, class T>
void ReflectColumns(const T* tail, T tau, const T* scaled_tail, T* matrix, int64_t rows, int64_t stride) {
  T sums[kColumns] = {};
  for (int64_t i = 1; i < rows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kColumns; ++j) sums[j] += Times(Conjugate(tail[i - 1]), matrix[j * stride + i]);
  }
  for (int j = 0; j < kColumns; ++j) {
    T* column = matrix + j * stride;
    const T sum = sums[j] + column[0];
    column[0] -= Times(tau, sum);
    for (int64_t i = 1; i < rows; ++i) column[i] -= Times(sum, scaled_tail[i - 1]);
  }
}

}  // namespace

template <class T>
void Reflection<T>::ApplyOnTheLeft(T* matrix, int64_t rows, int64_t columns, int64_t stride) const {
  if (tau == T(0)) return;
  if (rows == 1) {
    for (int64_t j = 0; j < columns; ++j) matrix[j * stride] = Times(matrix[j * stride], T(1) - tau);
    return;
  }
  thread_local std::vector<T> scaled;
  scaled.resize(rows - 1);
  for (int64_t i = 0; i < rows - 1; ++i) scaled[i] = Times(tau, tail[i]);
  int64_t j = 0;
  for (; j + 4 <= columns; j += 4) ReflectColumns<4>(tail, tau, scaled.data(), matrix + j * stride, rows, stride);
  for (; j < columns; ++j) ReflectColumns<1>(tail, tau, scaled.data(), matrix + j * stride, rows, stride);
}

template <class T>
void Reflection<T>::ApplyOnTheRight(T* matrix, int64_t rows, int64_t columns, int64_t stride, T* scratch) const {
  if (tau == T(0)) return;
  if (columns == 1) {
    for (int64_t i = 0; i < rows; ++i) matrix[i] = Times(matrix[i], T(1) - tau);
    return;
  }
  std::fill_n(scratch, rows, T(0));
  for (int64_t j = 1; j < columns; ++j) {
    const T weight = tail[j - 1];
    for (int64_t i = 0; i < rows; ++i) scratch[i] += Times(matrix[j * stride + i], weight);
  }
  for (int64_t i = 0; i < rows; ++i) {
    scratch[i] = Times(tau, scratch[i] + matrix[i]);
    matrix[i] -= scratch[i];
  }
  for (int64_t j = 1; j < columns; ++j) {
    const T weight = Conjugate(tail[j - 1]);
    for (int64_t i = 0; i < rows; ++i) matrix[j * stride + i] -= Times(scratch[i], weight);
  }
}

template struct Reflection<double>;
template struct Reflection<Complex>;

}  // namespace tensorctl::cpu
