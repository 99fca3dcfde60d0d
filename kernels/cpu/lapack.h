// Linear algebra on large matrices through LAPACKE and the BLAS below it, which are opened on first use. Each function
// gives nothing for a matrix that is too small to repay that, is not float64, or on which LAPACK gives up; linalg.h has
// the contracts, and computes those itself.
#pragma once

#include <optional>
#include <vector>

#include "kernels/cpu/linalg.h"
#include "kernels/cpu/matmul.h"

namespace tensorctl::cpu::lapack {

std::optional<LuFactors> FactorLu(const Tensor& matrix);
std::optional<Tensor> FactorCholesky(const Tensor& matrix);
std::optional<std::vector<Tensor>> FactorQr(const Tensor& matrix, bool full);
std::optional<std::vector<Tensor>> FactorSvd(const Tensor& matrix, bool with_vectors, bool full);
std::optional<Tensor> SelfAdjointEigenvalues(const Tensor& matrix);
std::optional<Tensor> SolveTriangular(const Tensor& matrix, const Tensor& rhs, bool lower, bool unit);

// Also for the complex dtypes, and on all threads. Returns whether it did.
bool MatMul(DType dtype, const MatMulShape& shape, const void* a, const void* b, void* out);

}  // namespace tensorctl::cpu::lapack
