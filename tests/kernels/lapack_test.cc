// Matrices large enough for LAPACK. The recorded cases have the small ones.
#include "kernels/cpu/lapack.h"

#include <atomic>
#include <thread>

#include "lib/base/cast.h"
#include "tests/kernels/random_tensors.h"

namespace tensorctl::cpu {
namespace {

class Lapack : public testing::Test {
 protected:
  Tensor Matrix(int64_t rows, int64_t columns) { return Cast(random_.Floats({rows, columns}), DType::kFloat64); }

  static double& At(Tensor& matrix, int64_t row, int64_t column) {
    return matrix.mutable_data<double>()[row * matrix.dim(1) + column];
  }

  static Tensor Product(Tensor a, Tensor b) {
    Tensor product = Tensor::Zeros(DType::kFloat64, {a.dim(0), b.dim(1)});
    for (int64_t i = 0; i < product.size(); ++i) {
      for (int64_t k = 0; k < a.dim(1); ++k)
        product.mutable_data<double>()[i] += At(a, i / b.dim(1), k) * At(b, k, i % b.dim(1));
    }
    return product;
  }

  static Tensor Triangle(const Tensor& matrix, bool is_lower) {
    Tensor triangle = matrix.Clone();
    for (int64_t i = 0; i < matrix.dim(0); ++i) {
      for (int64_t k = 0; k < i; ++k) (is_lower ? At(triangle, k, i) : At(triangle, i, k)) = 0;
    }
    return triangle;
  }

  static testing::AssertionResult Same(const Tensor& got, const Tensor& want) {
    return Close(Cast(got, DType::kFloat32), Cast(want, DType::kFloat32), 2e-7F);
  }

  RandomTensors random_;
};

TEST_F(Lapack, LuFactorsMultiplyToThePermutedMatrix) {
  const Tensor matrix = Matrix(20, 20);
  const LuFactors factors = lapack::FactorLu(matrix).value();
  Tensor lower = Triangle(factors.lu, true);
  Tensor permutation = Tensor::Zeros(DType::kFloat64, matrix.shape());
  int sign = 1;
  for (int64_t i = 0; i < 20; ++i) {
    At(lower, i, i) = At(permutation, i, factors.permutation.data<int32_t>()[i]) = 1;
    for (int64_t k = 0; k < i; ++k)
      sign *= factors.permutation.data<int32_t>()[k] > factors.permutation.data<int32_t>()[i] ? -1 : 1;
  }
  EXPECT_TRUE(Same(Product(lower, Triangle(factors.lu, false)), Product(permutation, matrix)));
  EXPECT_EQ(factors.sign, sign);
}

TEST_F(Lapack, CholeskyAndSolvesReadOneTriangle) {
  const Tensor root = Matrix(18, 30);
  const Tensor square = Product(root, Adjoint(root));
  const Tensor factor = lapack::FactorCholesky(Triangle(square, true)).value();
  EXPECT_TRUE(Same(Product(factor, Adjoint(factor)), square));
  EXPECT_FALSE(FactorCholesky(Matrix(18, 18)));
  for (const bool is_lower : {true, false}) {
    const Tensor solution = lapack::SolveTriangular(square, root, is_lower, false).value();
    EXPECT_TRUE(Same(Product(Triangle(square, is_lower), solution), root));
  }
}

TEST_F(Lapack, QrAndSvdTakeTallAndWideMatrices) {
  for (const Tensor& matrix : {Matrix(17, 25), Matrix(25, 17)}) {
    for (const bool is_full : {false, true}) {
      const std::vector<Tensor> qr = lapack::FactorQr(matrix, is_full).value();
      EXPECT_EQ(qr[0].dim(1), is_full ? matrix.dim(0) : 17);
      EXPECT_TRUE(Same(Product(qr[0], qr[1]), matrix));
      const std::vector<Tensor> svd = lapack::FactorSvd(matrix, true, is_full).value();
      Tensor diagonal = Tensor::Zeros(DType::kFloat64, {svd[1].dim(1), svd[2].dim(1)});
      for (int64_t i = 0; i < 17; ++i) At(diagonal, i, i) = svd[0].data<double>()[i];
      EXPECT_TRUE(Same(Product(Product(svd[1], diagonal), Adjoint(svd[2])), matrix));
      EXPECT_TRUE(Same(lapack::FactorSvd(matrix, false, is_full).value()[0], svd[0]));
    }
  }
}

TEST_F(Lapack, AMatrixThatIsNotFiniteIsLeftToEigen) {
  Tensor matrix = Matrix(16, 16);
  EXPECT_TRUE(lapack::SelfAdjointEigenvalues(matrix));
  At(matrix, 3, 2) = std::nan("");
  EXPECT_FALSE(lapack::SelfAdjointEigenvalues(matrix));
}

// Some builds of OpenBLAS hand the same work buffer to two callers.
TEST_F(Lapack, ThreadsMayMultiplyAtOnce) {
  constexpr int64_t kSide = 32;
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    const Tensor a = Matrix(kSide, kSide);
    const auto square = [a] {
      Tensor product(DType::kFloat64, a.shape());
      lapack::MatMul(DType::kFloat64, {kSide, kSide, kSide}, a.bytes(), a.bytes(), product.mutable_bytes());
      return product;
    };
    const Tensor want = square();
    ASSERT_TRUE(Same(want, Product(a, a)));
    threads.emplace_back([square, want, &wrong] {
      for (int round = 0; round < 20000; ++round) wrong += Identical(square(), want) ? 0 : 1;
    });
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace tensorctl::cpu
