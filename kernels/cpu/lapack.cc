#include "kernels/cpu/lapack.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <complex>
#include <mutex>
#include <numeric>

// Otherwise these are C's complex types.
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <cblas.h>
#include <lapacke.h>

#include "kernels/cpu/strided_copy.h"
#include "lib/base/dispatch.h"
#include "lib/base/parallel.h"
#include "lib/base/shared_library.h"

namespace tensorctl::cpu::lapack {
namespace {

// From here on TensorFlow's own SVD is not Jacobi's, so there are no signs to keep.
constexpr int64_t kLeastSide = 16;

// OpenBLAS's serial build may have no locks, as in Debian 12, and then gives two threads the same work buffer.
std::unique_lock<std::mutex> WaitForTurn() {
  static const bool kIsSerial = [] {
    const auto threading =
        reinterpret_cast<int (*)()>(FindLibraryFunction("LAPACKE", TENSORCTL_LAPACKE_LIBRARY, "openblas_get_parallel"));
    return threading != nullptr && threading() == 0;
  }();
  static std::mutex mutex;
  return kIsSerial ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
}

// With no early exit, so that it is vectorized. Adding 1 to an exponent of all ones carries into the sign.
bool IsFinite(const Tensor& matrix) {
  uint64_t carries = 0;
  for (const double value : matrix.values<double>())
    carries |= std::bit_cast<uint64_t>(std::abs(value)) + (uint64_t{1} << 52);
  return carries >> 63 == 0;
}

bool Suits(const Tensor& matrix) {
  return matrix.dtype() == DType::kFloat64 && std::min(matrix.dim(0), matrix.dim(1)) >= kLeastSide &&
         std::max(matrix.dim(0), matrix.dim(1)) <= 1 << 14 && IsFinite(matrix);
}

int Rows(const Tensor& matrix) { return static_cast<int>(matrix.dim(0)); }
int Columns(const Tensor& matrix) { return static_cast<int>(matrix.dim(1)); }

// LAPACKE's own goes element by element.
Tensor Transposed(const Tensor& matrix) {
  Tensor result(matrix.dtype(), {matrix.dim(1), matrix.dim(0)});
  PlanTranspose(matrix.shape(), {1, 0}).Run(matrix, result);
  return result;
}

// The top left corner of a matrix, with zeros where it has none.
Tensor Resized(const Tensor& matrix, int64_t rows, int64_t columns) {
  Tensor resized = Tensor::Zeros(matrix.dtype(), {rows, columns});
  for (int64_t row = 0; row < std::min(rows, matrix.dim(0)); ++row)
    CopyElements(matrix, row * matrix.dim(1), resized, row * columns, std::min(columns, matrix.dim(1)));
  return resized;
}

template <class T, class Gemm>
void MultiplyAs(Gemm gemm, const MatMulShape& shape, const void* a, const void* b, void* out) {
  constexpr int64_t kTaskRows = 128;  // Fixed, so that the sums do not depend on the number of threads.
  static constexpr T kOne = 1;
  static constexpr T kZero = 0;
  const auto argument = [](const T& factor) {
    if constexpr (kIsComplex<T>) {
      return &factor;
    } else {
      return factor;
    }
  };
  const auto m = static_cast<int>(shape.m);
  const auto n = static_cast<int>(shape.n);
  const auto k = static_cast<int>(shape.k);
  const auto multiply_rows = [&](int64_t row) {
    const auto turn = WaitForTurn();
    gemm(CblasRowMajor, shape.transpose_a ? CblasTrans : CblasNoTrans, shape.transpose_b ? CblasTrans : CblasNoTrans,
         static_cast<int>(std::min(kTaskRows, m - row)), n, k, argument(kOne),
         static_cast<const T*>(a) + row * (shape.transpose_a ? 1 : k), shape.transpose_a ? m : k,
         static_cast<const T*>(b), shape.transpose_b ? k : n, argument(kZero), static_cast<T*>(out) + row * n, n);
  };
  ParallelFor(CeilDiv(shape.m, kTaskRows), static_cast<double>(shape.n * shape.k) * kTaskRows / 4,
              [&](int64_t begin, int64_t end) {
                for (int64_t task = begin; task < end; ++task) multiply_rows(task * kTaskRows);
              });
}

}  // namespace

std::optional<LuFactors> FactorLu(const Tensor& matrix) {
  if (!Suits(matrix)) return std::nullopt;
  const auto turn = WaitForTurn();
  const int size = Rows(matrix);
  Tensor by_columns = Transposed(matrix);
  std::vector<lapack_int> swaps(size);
  if (TENSORCTL_FROM(LAPACKE, LAPACKE_dgetrf_work)(LAPACK_COL_MAJOR, size, size, by_columns.mutable_data<double>(),
                                                   size, swaps.data()) < 0)
    return std::nullopt;
  LuFactors factors{Transposed(by_columns), {}, 1};
  std::vector<int32_t> permutation(size);
  std::iota(permutation.begin(), permutation.end(), 0);
  for (int row = 0; row < size; ++row) {
    std::swap(permutation[row], permutation[swaps[row] - 1]);
    if (swaps[row] - 1 != row) factors.sign = -factors.sign;
  }
  factors.permutation = Tensor::Vector(std::move(permutation));
  return factors;
}

std::optional<Tensor> FactorCholesky(const Tensor& matrix) {
  if (!Suits(matrix)) return std::nullopt;
  const auto turn = WaitForTurn();
  const int64_t size = matrix.dim(0);
  Tensor factor = matrix.Clone();
  auto* const data = factor.mutable_data<double>();
  // The lower triangle by rows is the upper one by columns, which LAPACKE need not transpose.
  if (TENSORCTL_FROM(LAPACKE, LAPACKE_dpotrf_work)(LAPACK_COL_MAJOR, 'U', Rows(matrix), data, Rows(matrix)) != 0)
    return std::nullopt;
  for (int64_t row = 0; row < size; ++row) std::fill(data + row * size + row + 1, data + (row + 1) * size, 0);
  return factor;
}

std::optional<std::vector<Tensor>> FactorQr(const Tensor& matrix, bool full) {
  if (!Suits(matrix)) return std::nullopt;
  const auto turn = WaitForTurn();
  const int rows = Rows(matrix);
  const int columns = Columns(matrix);
  const int least = std::min(rows, columns);
  const int inner = full ? rows : least;
  Tensor packed = matrix.Clone();
  std::vector<double> scales(least);
  if (TENSORCTL_FROM(LAPACKE, LAPACKE_dgeqrf)(LAPACK_ROW_MAJOR, rows, columns, packed.mutable_data<double>(), columns,
                                              scales.data()) != 0)
    return std::nullopt;
  Tensor q = Resized(packed, rows, inner);
  if (TENSORCTL_FROM(LAPACKE, LAPACKE_dorgqr)(LAPACK_ROW_MAJOR, rows, inner, least, q.mutable_data<double>(), inner,
                                              scales.data()) != 0)
    return std::nullopt;
  Tensor r = Resized(packed, inner, columns);
  for (int64_t row = 0; row < inner; ++row)
    std::fill_n(r.mutable_data<double>() + row * columns, std::min<int64_t>(row, columns), 0);
  return {{q, r}};
}

std::optional<std::vector<Tensor>> FactorSvd(const Tensor& matrix, bool with_vectors, bool full) {
  if (!Suits(matrix)) return std::nullopt;
  const auto turn = WaitForTurn();
  const int rows = Rows(matrix);
  const int columns = Columns(matrix);
  const int least = std::min(rows, columns);
  const auto basis = [&](int side) { return !with_vectors ? 1 : full ? side : least; };
  Tensor values(DType::kFloat64, {least});
  Tensor u(DType::kFloat64, {rows, basis(rows)});
  Tensor v_transposed(DType::kFloat64, {basis(columns), columns});
  const char job = !with_vectors ? 'N' : full ? 'A' : 'S';
  if (TENSORCTL_FROM(LAPACKE, LAPACKE_dgesdd)(LAPACK_ROW_MAJOR, job, rows, columns,
                                              matrix.Clone().mutable_data<double>(), columns,
                                              values.mutable_data<double>(), u.mutable_data<double>(), Columns(u),
                                              v_transposed.mutable_data<double>(), columns) != 0)
    return std::nullopt;
  return with_vectors ? std::vector{values, u, Transposed(v_transposed)} : std::vector{values};
}

std::optional<Tensor> SelfAdjointEigenvalues(const Tensor& matrix) {
  if (!Suits(matrix)) return std::nullopt;
  const auto turn = WaitForTurn();
  Tensor values(DType::kFloat64, {matrix.dim(0)});
  if (TENSORCTL_FROM(LAPACKE, LAPACKE_dsyevd)(LAPACK_COL_MAJOR, 'N', 'U', Rows(matrix),
                                              matrix.Clone().mutable_data<double>(), Rows(matrix),
                                              values.mutable_data<double>()) != 0)
    return std::nullopt;
  return values;
}

std::optional<Tensor> SolveTriangular(const Tensor& matrix, const Tensor& rhs, bool lower, bool unit) {
  if (!Suits(matrix) || rhs.size() > INT_MAX) return std::nullopt;
  const auto turn = WaitForTurn();
  Tensor solution = rhs.Clone();
  TENSORCTL_FROM(LAPACKE, cblas_dtrsm)
  (CblasRowMajor, CblasLeft, lower ? CblasLower : CblasUpper, CblasNoTrans, unit ? CblasUnit : CblasNonUnit, Rows(rhs),
   Columns(rhs), 1, matrix.data<double>(), Rows(matrix), solution.mutable_data<double>(), Columns(rhs));
  return solution;
}

bool MatMul(DType dtype, const MatMulShape& shape, const void* a, const void* b, void* out) {
  constexpr double kLeastTerms = 1 << 15;
  const double terms = static_cast<double>(shape.m * shape.n) * static_cast<double>(shape.k);
  if ((dtype != DType::kFloat64 && !kComplexes.contains(dtype)) || terms < kLeastTerms ||
      std::max({shape.m, shape.n, shape.k}) > INT_MAX)
    return false;
  if (dtype == DType::kFloat64) MultiplyAs<double>(TENSORCTL_FROM(LAPACKE, cblas_dgemm), shape, a, b, out);
  if (dtype == DType::kComplex64)
    MultiplyAs<std::complex<float>>(TENSORCTL_FROM(LAPACKE, cblas_cgemm), shape, a, b, out);
  if (dtype == DType::kComplex128)
    MultiplyAs<std::complex<double>>(TENSORCTL_FROM(LAPACKE, cblas_zgemm), shape, a, b, out);
  return true;
}

}  // namespace tensorctl::cpu::lapack
