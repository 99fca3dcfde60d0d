// Factorizations, eigenvalues, determinants and functions of a matrix.
#include <cmath>

#include "kernels/cpu/linalg.h"
#include "kernels/cpu/strided_copy.h"
#include "lib/base/cast.h"
#include "lib/ops/linalg/batch.h"

namespace tensorctl {
namespace {

void InferSquare(InferContext& c) { c.set_shape(0, SquareShape(c, 0)); }

// TensorFlow answers a matrix that is not positive definite with NaN, not with an error.
Kernel CholeskyCpu(const PrepareContext& c) {
  return PerMatrixKernel(
      c,
      [](const Matrices& in) {
        const Tensor factor = cpu::FactorCholesky(in[0]);
        return Matrices{factor ? factor : NanMatrix(in[0].shape())};
      },
      WidestOfKind(c.dtype(0)));
}

template <Tensor (*kFunction)(const Tensor&)>
Kernel MatrixFunctionCpu(const PrepareContext& c) {
  return PerMatrixKernel(c, [](const Matrices& in) { return Matrices{kFunction(in[0])}; });
}

// A real matrix with a negative eigenvalue has no real root.
Kernel SquareRootCpu(const PrepareContext& c) {
  if (kComplexes.contains(c.dtype(0))) return MatrixFunctionCpu<cpu::MatrixSquareRoot>(c);
  return PerMatrixKernel(c, [](const Matrices& in) {
    const Tensor root = cpu::MatrixSquareRoot(in[0]);
    double real = 0;
    double imaginary = 0;
    for (Complex x : root.values<Complex>()) {
      real += std::abs(x.real());
      imaginary += std::abs(x.imag());
    }
    return Matrices{imaginary > 1e-3 * real ? NanMatrix(root.shape()) : root};
  });
}

void InferDeterminant(InferContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, BatchOf(SquareShape(c, 0)));
}

double SignOf(double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
Complex SignOf(Complex x) { return x == 0.0 ? x : x / std::abs(x); }

template <class T>
Matrices Determinant(const Tensor& matrix, bool as_logarithm) {
  const cpu::LuFactors factors = cpu::FactorLu(matrix);
  T product = factors.sign;
  double logarithm = 0;
  for (int64_t i = 0; i < matrix.size(); i += matrix.dim(0) + 1) {
    const T pivot = factors.lu.data<T>()[i];
    logarithm += std::log(std::abs(pivot));
    product *= as_logarithm ? SignOf(pivot) : pivot;
  }
  return as_logarithm ? Matrices{Tensor::Scalar(product), Tensor::Scalar(logarithm)}
                      : Matrices{Tensor::Scalar(product)};
}

Kernel DeterminantCpu(const PrepareContext& c) {
  const auto determinant = [as_logarithm = c.num_outputs() > 1](const Matrices& in) {
    return in[0].dtype() == DType::kFloat64 ? Determinant<double>(in[0], as_logarithm)
                                            : Determinant<Complex>(in[0], as_logarithm);
  };
  return [kernel = PerMatrixKernel(c, determinant, WidestOfKind(c.dtype(0)))](RunContext& r) {
    kernel(r);
    if (r.input(0).size() == 0)
      FillElements(Cast(Tensor::Scalar(1), r.output(0).dtype()), 0, r.output(0), 0, r.output(0).size());
  };
}

void InferLu(InferContext& c) {
  InferSquare(c);
  c.set_shape(1, SquareShape(c, 0).Slice(0, -1));
}

Kernel LuCpu(const PrepareContext& c) {
  return PerMatrixKernel(
      c,
      [](const Matrices& in) {
        const cpu::LuFactors factors = FactorInvertible(in[0]);
        return Matrices{factors.lu, factors.permutation};
      },
      WidestOfKind(c.dtype(0)));
}

int64_t LeastDim(const Shape& matrices) {
  return matrices[-2] == 0 || matrices[-1] == 0 ? 0 : std::min(matrices[-2], matrices[-1]);
}

void InferQr(InferContext& c) {
  const Shape& input = c.ShapeOfRankBetween(0, 2);
  const int64_t inner = c.attrs().Bool("full_matrices") ? input[-2] : LeastDim(input);
  c.set_shape(0, BatchOf(input) + Shape{input[-2], inner});
  c.set_shape(1, BatchOf(input) + Shape{inner, input[-1]});
}

// The full bases of an empty matrix, which need not be empty themselves, are identities.
Kernel WithEmptyBases(const PrepareContext& c, Kernel kernel) {
  if (c.shape(0).size() > 0) return kernel;
  return [](RunContext& r) {
    for (int i = 0; i < r.num_outputs(); ++i) {
      Tensor& out = r.output(i);
      if (out.size() > 0) r.set_output(i, cpu::Broadcast(IdentityMatrix(out.dtype(), out.dim(-1)), out.shape()));
    }
  };
}

Kernel QrCpu(const PrepareContext& c) {
  return WithEmptyBases(
      c, PerMatrixKernel(
             c, [full = c.attrs().Bool("full_matrices")](const Matrices& in) { return cpu::FactorQr(in[0], full); },
             WidestOfKind(c.dtype(0))));
}

void InferSvd(InferContext& c) {
  const Shape& input = c.ShapeOfRankBetween(0, 2);
  c.set_shape(0, BatchOf(input) + Shape{LeastDim(input)});
  for (int i : {1, 2}) {
    const int64_t side = input[i - 3];
    const Shape basis{side, c.attrs().Bool("full_matrices") ? side : LeastDim(input)};
    c.set_shape(i, c.attrs().Bool("compute_uv") ? BatchOf(input) + basis : Shape{0});
  }
}

Kernel SvdCpu(const PrepareContext& c) {
  const auto factor = [with_vectors = c.attrs().Bool("compute_uv"), full = c.attrs().Bool("full_matrices")](
                          const Matrices& in) { return cpu::FactorSvd(in[0], with_vectors, full); };
  return WithEmptyBases(c, PerMatrixKernel(c, factor, WidestOfKind(c.dtype(0))));
}

void InferEigen(InferContext& c) {
  const Shape input = SquareShape(c, 0);
  c.set_shape(0, input.Slice(0, -1));
  c.set_shape(1, c.attrs().Bool("compute_v") ? input : Shape{0});
}

Kernel SelfAdjointEigenCpu(const PrepareContext& c) {
  return PerMatrixKernel(
      c,
      [with_vectors = c.attrs().Bool("compute_v")](const Matrices& in) {
        return cpu::SelfAdjointEigen(in[0], with_vectors);
      },
      WidestOfKind(c.dtype(0)));
}

Kernel GeneralEigenCpu(const PrepareContext& c) {
  const bool is_single = c.dtype(0) == DType::kFloat32 || c.dtype(0) == DType::kComplex64;
  Require(is_single == (c.output(0).dtype == DType::kComplex64),
          "T is {} and Tout is {}, but they must have the same precision", c.dtype(0), c.output(0).dtype);
  const auto solve = [with_vectors = c.attrs().Bool("compute_v")](const Matrices& in) {
    return cpu::GeneralEigen(in[0], with_vectors);
  };
  return PerMatrixKernel(c, solve, WidestOfKind(c.dtype(0)));
}

void InferCross(InferContext& c) {
  Shape shape = c.MergedShape(0, 2);
  Require(shape.rank() != 0 && Compatible(shape[-1], 3), "a and b have shape {}, but their last dimension must be 3",
          shape);
  shape.Set(-1, 3);
  c.set_shape(0, shape);
}

Kernel CrossCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    Dispatch<kReals>(r.input(0).dtype(), [&]<class T>() {
      const T* a = r.input(0).data<T>();
      const T* b = r.input(1).data<T>();
      const std::span<T> out = r.output(0).mutable_values<T>();
      for (size_t i = 0; i < out.size(); ++i) {
        const size_t next = i / 3 * 3 + (i + 1) % 3;
        const size_t last = i / 3 * 3 + (i + 2) % 3;
        out[i] = a[next] * b[last] - a[last] * b[next];
      }
    });
  };
}

constexpr OpDef kOps[] = {
    {"Cholesky", "input: T", "output: T", "T: {complex, float32, float64, float16}", InferSquare, CholeskyCpu},
    {"MatrixSquareRoot", "input: T", "output: T", "T: {complex, float32, float64, float16}", InferSquare,
     SquareRootCpu},
    {"MatrixLogarithm", "input: T", "output: T", "T: {complex}", InferSquare, MatrixFunctionCpu<cpu::MatrixLogarithm>},
    {"MatrixDeterminant", "input: T", "output: T", "T: {complex, float32, float64, float16}", InferDeterminant,
     DeterminantCpu},
    {"LogMatrixDeterminant", "input: T", "sign: T; log_abs_determinant: T", "T: {complex, float32, float64, float16}",
     InferDeterminant, DeterminantCpu},
    {"Lu", "input: T", "lu: T; p: output_idx_type",
     "T: {complex, float32, float64, float16}; output_idx_type: {index} = int32", InferLu, LuCpu},
    {"Qr", "input: T", "q: T; r: T", "full_matrices: bool = false; T: {complex, float32, float64, float16}", InferQr,
     QrCpu},
    {"Svd", "input: T", "s: T; u: T; v: T",
     "compute_uv: bool = true; full_matrices: bool = false; T: {complex, float32, float64, float16}", InferSvd, SvdCpu},
    {"SelfAdjointEigV2", "input: T", "e: T; v: T", "compute_v: bool = true; T: {complex, float32, float64, float16}",
     InferEigen, SelfAdjointEigenCpu},
    {"Eig", "input: T", "e: Tout; v: Tout", "compute_v: bool = true; T: {complex, float32, float64}; Tout: {complex}",
     InferEigen, GeneralEigenCpu},
    {"Cross", "a: T; b: T", "product: T", "T: {real}", InferCross, CrossCpu, kWidensHalves},
};

}  // namespace

std::span<const OpDef> DecompositionOps() { return kOps; }

}  // namespace tensorctl
