// Decompositions and solvers for one matrix that is not empty. Large real ones go to lapack.h, and the rest to Eigen.
// That is slow to compile, so all take complex128, which gives a real matrix its real results. All but
// SolveLeastSquares, MatMul and the functions of a matrix also take float64.
#pragma once

#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl::cpu {

struct LuFactors {
  Tensor lu;           // L below the diagonal, without its ones, and U from there up.
  Tensor permutation;  // int32: row i of L U is row permutation[i] of the matrix.
  int sign;            // Of the permutation.
};

LuFactors FactorLu(const Tensor& matrix);
// The lower factor, from the lower triangle. Null unless the matrix is positive definite.
Tensor FactorCholesky(const Tensor& matrix);
// Q and R.
std::vector<Tensor> FactorQr(const Tensor& matrix, bool full);
// The singular values from the greatest down and, if wanted, U and V.
std::vector<Tensor> FactorSvd(const Tensor& matrix, bool with_vectors, bool full);

// The eigenvalues and, if wanted, the eigenvectors as columns. The first reads only the lower triangle.
std::vector<Tensor> SelfAdjointEigen(const Tensor& matrix, bool with_vectors);
std::vector<Tensor> GeneralEigen(const Tensor& matrix, bool with_vectors);

// Reads only one triangle. With `unit`, takes the diagonal to be ones.
Tensor SolveTriangular(const Tensor& matrix, const Tensor& rhs, bool lower, bool unit = false);
// The least-squares solution of least norm, whatever the rank.
Tensor SolveLeastSquares(const Tensor& matrix, const Tensor& rhs);

// The principal ones.
Tensor MatrixSquareRoot(const Tensor& matrix);
Tensor MatrixLogarithm(const Tensor& matrix);

Tensor Adjoint(const Tensor& matrix);
Tensor MatMul(const Tensor& a, const Tensor& b);

}  // namespace tensorctl::cpu
