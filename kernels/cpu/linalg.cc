#include "kernels/cpu/linalg.h"

#include "kernels/cpu/lapack.h"
#include "kernels/cpu/lean_eigen.h"
#include "lib/base/cast.h"
#include "lib/base/dispatch.h"

namespace tensorctl::cpu {
namespace {

using Complex = std::complex<double>;
constexpr DTypeSet kWidest{DType::kFloat64, DType::kComplex128};
using Matrix = Eigen::MatrixXcd;

template <class T = Complex>
Eigen::MatrixX<T> ToMatrix(const Tensor& tensor) {
  return Eigen::Map<const Eigen::MatrixX<T>>(tensor.data<T>(), tensor.dim(1), tensor.dim(0)).transpose();
}

template <class T = Complex>
Tensor ToTensor(const std::type_identity_t<Eigen::MatrixX<T>>& matrix) {
  Tensor tensor(kDTypeOf<T>, {matrix.rows(), matrix.cols()});
  Eigen::Map<Eigen::MatrixX<T>>(tensor.mutable_data<T>(), matrix.cols(), matrix.rows()) = matrix.transpose();
  return tensor;
}

template <class T>
std::vector<Tensor> SvdOf(const Tensor& matrix, bool with_vectors, bool full) {
  const int options = !with_vectors ? 0
                      : full        ? Eigen::ComputeFullU | Eigen::ComputeFullV
                                    : Eigen::ComputeThinU | Eigen::ComputeThinV;
  const Eigen::JacobiSVD<Eigen::MatrixX<T>> svd(ToMatrix<T>(matrix), options);
  std::vector<Tensor> results{ToTensor<double>(svd.singularValues())};
  if (with_vectors) results.insert(results.end(), {ToTensor<T>(svd.matrixU()), ToTensor<T>(svd.matrixV())});
  if (svd.info() == Eigen::Success) return results;
  // Eigen computes nothing from a matrix that is not finite.
  for (Tensor& result : results) {
    std::fill_n(reinterpret_cast<double*>(result.mutable_bytes()), result.byte_size() / sizeof(double), std::nan(""));
  }
  return results;
}

template <class T>
LuFactors LuOf(const Tensor& matrix) {
  const Eigen::PartialPivLU<Eigen::MatrixX<T>> lu(ToMatrix<T>(matrix));
  std::vector<int32_t> permutation(lu.rows());
  for (int32_t i = 0; i < lu.rows(); ++i) permutation[lu.permutationP().indices()[i]] = i;
  return {ToTensor<T>(lu.matrixLU()), Tensor::Vector(std::move(permutation)),
          static_cast<int>(lu.permutationP().determinant())};
}

template <class Solver>
std::vector<Tensor> EigenpairsOf(const Solver& solver, bool with_vectors) {
  Require(solver.info() == Eigen::Success, "the eigenvalues did not converge");
  return {ToTensor(solver.eigenvalues()), with_vectors ? ToTensor(solver.eigenvectors()) : Tensor()};
}

// Of an upper triangular matrix, a column at a time.
Matrix TriangularRoot(const Matrix& t) {
  Matrix root = Matrix::Zero(t.rows(), t.cols());
  for (Eigen::Index j = 0; j < t.cols(); ++j) {
    root(j, j) = std::sqrt(t(j, j));
    for (Eigen::Index i = j - 1; i >= 0; --i) {
      Complex rest = t(i, j);
      for (Eigen::Index k = i + 1; k < j; ++k) rest -= root(i, k) * root(k, j);
      root(i, j) = rest / (root(i, i) + root(j, j));
    }
  }
  return root;
}

// Takes roots until the matrix is near the identity, where the series of log(1 + x) is short.
Matrix TriangularLogarithm(const Matrix& t) {
  constexpr int kMostRoots = 64;
  constexpr double kNear = 0.25;
  constexpr int kTerms = 26;  // kNear to this power is below the precision of a double.
  const Matrix identity = Matrix::Identity(t.rows(), t.cols());
  Matrix x = t;
  int roots = 0;
  for (; roots < kMostRoots && (x - identity).norm() > kNear; ++roots) x = TriangularRoot(x);
  x -= identity;
  Matrix sum = Matrix::Zero(t.rows(), t.cols());
  for (int n = kTerms; n > 0; --n) sum = x * Matrix(identity / n - sum);
  sum *= std::ldexp(1.0, roots);
  for (Eigen::Index i = 0; i < t.rows(); ++i) sum(i, i) = std::log(t(i, i));
  return sum;
}

Tensor ThroughSchurForm(const Tensor& matrix, Matrix (*function)(const Matrix&)) {
  const Eigen::ComplexSchur<Matrix> schur(ToMatrix(matrix));
  const Matrix left = schur.matrixU() * function(schur.matrixT());
  return ToTensor(left * Matrix(schur.matrixU().adjoint()));
}

}  // namespace

LuFactors FactorLu(const Tensor& matrix) {
  if (std::optional<LuFactors> factors = lapack::FactorLu(matrix)) return *factors;
  return matrix.dtype() == DType::kFloat64 ? LuOf<double>(matrix) : LuOf<Complex>(matrix);
}

Tensor FactorCholesky(const Tensor& matrix) {
  if (std::optional<Tensor> factor = lapack::FactorCholesky(matrix)) return *factor;
  return Dispatch<kWidest>(matrix.dtype(), [&]<class T>() {
    Eigen::MatrixX<T> factor = ToMatrix<T>(matrix);
    if (Eigen::internal::llt_inplace<T, Eigen::Lower>::unblocked(factor) >= 0) return Tensor();
    return ToTensor<T>(factor.template triangularView<Eigen::Lower>());
  });
}

std::vector<Tensor> FactorQr(const Tensor& matrix, bool full) {
  if (auto factors = lapack::FactorQr(matrix, full)) return *factors;
  const Eigen::HouseholderQR<Matrix> qr(ToMatrix(Cast(matrix, DType::kComplex128)));
  const Eigen::Index inner = full ? qr.rows() : std::min(qr.rows(), qr.cols());
  Matrix q = Matrix::Identity(qr.rows(), inner);
  qr.householderQ().applyThisOnTheLeft(q);
  return {ToTensor(q), ToTensor(qr.matrixQR().topRows(inner).triangularView<Eigen::Upper>())};
}

std::vector<Tensor> FactorSvd(const Tensor& matrix, bool with_vectors, bool full) {
  if (auto factors = lapack::FactorSvd(matrix, with_vectors, full)) return *factors;
  return matrix.dtype() == DType::kFloat64 ? SvdOf<double>(matrix, with_vectors, full)
                                           : SvdOf<Complex>(matrix, with_vectors, full);
}

std::vector<Tensor> SelfAdjointEigen(const Tensor& matrix, bool with_vectors) {
  // LAPACK's vectors would have other signs than TensorFlow's.
  if (const std::optional<Tensor> values = with_vectors ? std::nullopt : lapack::SelfAdjointEigenvalues(matrix))
    return {*values};
  const int options = with_vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly;
  return Dispatch<kWidest>(matrix.dtype(), [&]<class T>() {
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixX<T>> solver(ToMatrix<T>(matrix), options);
    Require(solver.info() == Eigen::Success, "the eigenvalues did not converge");
    return std::vector{ToTensor<double>(solver.eigenvalues()),
                       with_vectors ? ToTensor<T>(solver.eigenvectors()) : Tensor()};
  });
}

std::vector<Tensor> GeneralEigen(const Tensor& matrix, bool with_vectors) {
  if (matrix.dtype() == DType::kFloat64)
    return EigenpairsOf(Eigen::EigenSolver<Eigen::MatrixXd>(ToMatrix<double>(matrix), with_vectors), with_vectors);
  return EigenpairsOf(Eigen::ComplexEigenSolver<Matrix>(ToMatrix(matrix), with_vectors), with_vectors);
}

Tensor SolveTriangular(const Tensor& matrix, const Tensor& rhs, bool lower, bool unit) {
  if (std::optional<Tensor> solution = lapack::SolveTriangular(matrix, rhs, lower, unit)) return *solution;
  return Dispatch<kWidest>(matrix.dtype(), [&]<class T>() {
    Eigen::MatrixX<T> a = ToMatrix<T>(matrix);
    Eigen::MatrixX<T> x = ToMatrix<T>(rhs);
    if (unit) a.diagonal().setOnes();
    if (lower) a.template triangularView<Eigen::Lower>().solveInPlace(x);
    if (!lower) a.template triangularView<Eigen::Upper>().solveInPlace(x);
    return ToTensor<T>(x);
  });
}

Tensor SolveLeastSquares(const Tensor& matrix, const Tensor& rhs) {
  const Eigen::JacobiSVD<Matrix> svd(ToMatrix(matrix), Eigen::ComputeThinU | Eigen::ComputeThinV);
  Require(svd.info() == Eigen::Success, "the matrix is not finite");
  Matrix scaled = Matrix(svd.matrixU().adjoint()) * ToMatrix(rhs);
  for (Eigen::Index i = 0; i < scaled.rows(); ++i) scaled.row(i) *= i < svd.rank() ? 1 / svd.singularValues()[i] : 0;
  return ToTensor(svd.matrixV() * scaled);
}

Tensor MatrixSquareRoot(const Tensor& matrix) { return ThroughSchurForm(matrix, TriangularRoot); }
Tensor MatrixLogarithm(const Tensor& matrix) { return ThroughSchurForm(matrix, TriangularLogarithm); }

Tensor Adjoint(const Tensor& matrix) {
  return Dispatch<kWidest>(matrix.dtype(), [&]<class T>() { return ToTensor<T>(ToMatrix<T>(matrix).adjoint()); });
}
Tensor MatMul(const Tensor& a, const Tensor& b) { return ToTensor(ToMatrix(a) * ToMatrix(b)); }

}  // namespace tensorctl::cpu
