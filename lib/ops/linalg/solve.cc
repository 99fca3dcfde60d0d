// Solvers of linear systems: dense, triangular, banded and tridiagonal.
#include "lib/base/cast.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/linalg/batch.h"

namespace tensorctl {
namespace {

Tensor Solve(const Tensor& matrix, const Tensor& rhs) {
  const cpu::LuFactors factors = FactorInvertible(matrix);
  Tensor permuted(rhs.dtype(), rhs.shape());
  GatherRows(rhs, factors.permutation.ToInts(), rhs.dim(1), permuted);
  return cpu::SolveTriangular(factors.lu, cpu::SolveTriangular(factors.lu, permuted, true, true), false);
}

void InferInverse(InferContext& c) { c.set_shape(0, SquareShape(c, 0)); }

Kernel InverseCpu(const PrepareContext& c) {
  return PerMatrixKernel(
      c,
      [adjoint = c.attrs().Bool("adjoint")](const Matrices& in) {
        return Matrices{Solve(adjoint ? cpu::Adjoint(in[0]) : in[0], IdentityMatrix(in[0].dtype(), in[0].dim(0)))};
      },
      WidestOfKind(c.dtype(0)));
}

Shape SameBatch(const Shape& a, const Shape& b) { return MergeShapes(BatchOf(a), BatchOf(b), "the batch dimensions"); }

// The system's size is the last dimension of `matrix`, also in the banded forms.
void SetSolutionShape(InferContext& c, const Shape& matrix, bool broadcasts) {
  const Shape& rhs = c.ShapeOfRankBetween(1, 2);
  const Shape batch = broadcasts ? BroadcastShapes(BatchOf(matrix), BatchOf(rhs)) : SameBatch(matrix, rhs);
  c.set_shape(0, batch + Shape{MergeDims(matrix[-1], rhs[-2], "the size of the matrix and the rows of rhs"), rhs[-1]});
}

void InferSolve(InferContext& c) { SetSolutionShape(c, SquareShape(c, 0), false); }

Kernel SolveCpu(const PrepareContext& c) {
  return PerMatrixKernel(
      c,
      [adjoint = c.attrs().Bool("adjoint")](const Matrices& in) {
        return Matrices{Solve(adjoint ? cpu::Adjoint(in[0]) : in[0], in[1])};
      },
      WidestOfKind(c.dtype(0)));
}

void InferTriangularSolve(InferContext& c) { SetSolutionShape(c, SquareShape(c, 0), true); }

Kernel TriangularSolveCpu(const PrepareContext& c) {
  return PerMatrixKernel(
      c,
      [adjoint = c.attrs().Bool("adjoint"), lower = c.attrs().Bool("lower")](const Matrices& in) {
        return Matrices{cpu::SolveTriangular(adjoint ? cpu::Adjoint(in[0]) : in[0], in[1], lower != adjoint)};
      },
      WidestOfKind(c.dtype(0)));
}

void InferLeastSquares(InferContext& c) {
  const Shape& matrix = c.ShapeOfRankBetween(0, 2);
  const Shape& rhs = c.ShapeOfRankBetween(1, 2);
  c.RequireScalar(2);
  MergeDims(matrix[-2], rhs[-2], "the rows of matrix and rhs");
  c.set_shape(0, SameBatch(matrix, rhs) + Shape{matrix[-1], rhs[-1]});
}

// By the normal equations, of whichever side is shorter.
Tensor SolveRegularized(const Tensor& matrix, const Tensor& rhs, double regularizer) {
  const Tensor adjoint = cpu::Adjoint(matrix);
  const bool is_tall = matrix.dim(0) >= matrix.dim(1);
  Tensor gram = is_tall ? cpu::MatMul(adjoint, matrix) : cpu::MatMul(matrix, adjoint);
  for (int64_t i = 0; i < gram.size(); i += gram.dim(0) + 1) gram.mutable_data<Complex>()[i] += regularizer;
  const Tensor factor = cpu::FactorCholesky(gram);
  Require(static_cast<bool>(factor), "the matrix lacks full rank, which needs l2_regularizer above 0 or fast=false");
  const Tensor half = cpu::SolveTriangular(factor, is_tall ? cpu::MatMul(adjoint, rhs) : rhs, true);
  const Tensor solution = cpu::SolveTriangular(cpu::Adjoint(factor), half, false);
  return is_tall ? solution : cpu::MatMul(adjoint, solution);
}

Kernel LeastSquaresCpu(const PrepareContext& c) {
  const double regularizer = c.value(2).scalar<double>();
  Require(regularizer >= 0, "l2_regularizer is {}, but cannot be negative", regularizer);
  return PerMatrixKernel(c, [regularizer, fast = c.attrs().Bool("fast")](const Matrices& in) {
    return Matrices{fast ? SolveRegularized(in[0], in[1], regularizer) : cpu::SolveLeastSquares(in[0], in[1])};
  });
}

// Row operations on a right-hand side.
class Rows {
 public:
  explicit Rows(Tensor& matrix) : data_(matrix.mutable_data<Complex>()), width_(matrix.dim(1)) {}

  void Subtract(int64_t row, Complex factor, int64_t other) {
    for (int64_t j = 0; j < width_; ++j) data_[row * width_ + j] -= factor * data_[other * width_ + j];
  }
  void Divide(int64_t row, Complex divisor) {
    for (int64_t j = 0; j < width_; ++j) data_[row * width_ + j] /= divisor;
  }
  void SwapWithNext(int64_t row) {
    std::swap_ranges(data_ + row * width_, data_ + (row + 1) * width_, data_ + (row + 1) * width_);
  }

 private:
  Complex* data_;
  int64_t width_;
};

void InferBandedSolve(InferContext& c) {
  const Shape& bands = c.ShapeOfRankBetween(0, 2);
  Require(bands[-2] != 0 && (bands[-1] == kUnknownDim || bands[-2] <= bands[-1]),
          "matrix has shape {}, but must have from one band to as many as columns", bands);
  SetSolutionShape(c, bands, true);
}

// The bands go from the highest diagonal down, and each element is in the column that is its own row.
Kernel BandedSolveCpu(const PrepareContext& c) {
  return PerMatrixKernel(c, [adjoint = c.attrs().Bool("adjoint"), lower = c.attrs().Bool("lower")](const Matrices& in) {
    const int64_t bands = in[0].dim(0);
    const int64_t size = in[0].dim(1);
    const auto element = [&](int64_t i, int64_t j) {
      const int64_t distance = std::abs(i - j);
      const Complex value = in[0].data<Complex>()[(lower ? distance : bands - 1 - distance) * size + (adjoint ? j : i)];
      return adjoint ? std::conj(value) : value;
    };
    Tensor x = in[1].Clone();
    Rows rows(x);
    const int64_t direction = lower != adjoint ? 1 : -1;
    for (int64_t done = 0; done < size; ++done) {
      const int64_t i = direction > 0 ? done : size - 1 - done;
      for (int64_t back = 1; back <= std::min(done, bands - 1); ++back)
        rows.Subtract(i, element(i, i - back * direction), i - back * direction);
      rows.Divide(i, element(i, i));
    }
    return Matrices{x};
  });
}

void InferTridiagonalSolve(InferContext& c) {
  const Shape& diagonals = c.ShapeOfRankBetween(0, 2);
  Require(Compatible(diagonals[-2], 3), "diagonals has shape {}, but must hold 3 diagonals", diagonals);
  SetSolutionShape(c, diagonals, false);
}

// Gaussian elimination. Swapping rows fills a second diagonal above the main one. A singular system gives NaN.
Tensor SolveTridiagonal(const Tensor& diagonals, const Tensor& rhs, bool pivots) {
  const int64_t size = rhs.dim(0);
  Tensor work = diagonals.Clone();
  Complex* above = work.mutable_data<Complex>();
  Complex* main = above + size;
  Complex* below = main + size;
  std::vector<Complex> second(size);
  Tensor x = rhs.Clone();
  Rows rows(x);
  for (int64_t i = 0; i + 1 < size; ++i) {
    if (pivots && std::abs(below[i + 1]) > std::abs(main[i])) {
      std::swap(main[i], below[i + 1]);
      std::swap(above[i], main[i + 1]);
      if (i + 2 < size) std::swap(second[i], above[i + 1]);
      rows.SwapWithNext(i);
    }
    const Complex factor = below[i + 1] / main[i];
    main[i + 1] -= factor * above[i];
    above[i + 1] -= factor * second[i];
    rows.Subtract(i + 1, factor, i);
  }
  if (std::count(main, main + size, 0.0) > 0) return NanMatrix(rhs.shape());
  for (int64_t i = size - 1; i >= 0; --i) {
    if (i + 1 < size) rows.Subtract(i, above[i], i + 1);
    if (i + 2 < size) rows.Subtract(i, second[i], i + 2);
    rows.Divide(i, main[i]);
  }
  return x;
}

Kernel TridiagonalSolveCpu(const PrepareContext& c) {
  if (c.attrs().Bool("perturb_singular")) FailUnsupported("perturb_singular is not supported");
  return PerMatrixKernel(c, [pivots = c.attrs().Bool("partial_pivoting")](const Matrices& in) {
    return Matrices{SolveTridiagonal(in[0], in[1], pivots)};
  });
}

void InferTridiagonalMatMul(InferContext& c) {
  const Shape& rhs = c.ShapeOfRankBetween(3, 2);
  const Shape needed = BatchOf(rhs) + Shape{1, rhs[-2]};
  Require(Compatible(c.MergedShape(0, 3), needed), "the diagonals have shape {}, but rhs needs {}", c.MergedShape(0, 3),
          needed);
  c.set_shape(0, rhs);
}

Kernel TridiagonalMatMulCpu(const PrepareContext& c) {
  return PerMatrixKernel(c, [](const Matrices& in) {
    const int64_t width = in[3].dim(1);
    Tensor product = Tensor::Zeros(DType::kComplex128, in[3].shape());
    for (int64_t i = 0; i < product.size(); ++i) {
      for (int diagonal = 0; diagonal < 3; ++diagonal) {
        const int64_t source = i + (1 - diagonal) * width;
        if (source >= 0 && source < product.size())
          product.mutable_data<Complex>()[i] += in[diagonal].data<Complex>()[i / width] * in[3].data<Complex>()[source];
      }
    }
    return Matrices{product};
  });
}

constexpr OpDef kOps[] = {
    {"MatrixInverse", "input: T", "output: T", "adjoint: bool = false; T: {complex, float32, float64, float16}",
     InferInverse, InverseCpu},
    {"MatrixSolve", "matrix: T; rhs: T", "output: T", "adjoint: bool = false; T: {complex, float32, float64, float16}",
     InferSolve, SolveCpu},
    {"MatrixTriangularSolve", "matrix: T; rhs: T", "output: T",
     "lower: bool = true; adjoint: bool = false; T: {floats, complex}", InferTriangularSolve, TriangularSolveCpu},
    {"MatrixSolveLs", "matrix: T; rhs: T; l2_regularizer: float64", "output: T",
     "T: {complex, float32, float64, float16}; fast: bool = true", InferLeastSquares, LeastSquaresCpu},
    {"BandedTriangularSolve", "matrix: T; rhs: T", "output: T",
     "lower: bool = true; adjoint: bool = false; T: {complex, float32, float64, float16}", InferBandedSolve,
     BandedSolveCpu},
    {"TridiagonalSolve", "diagonals: T; rhs: T", "output: T",
     "partial_pivoting: bool = true; perturb_singular: bool = false; T: {complex, float32, float64}",
     InferTridiagonalSolve, TridiagonalSolveCpu},
    {"TridiagonalMatMul", "superdiag: T; maindiag: T; subdiag: T; rhs: T", "output: T",
     "T: {complex, float32, float64}", InferTridiagonalMatMul, TridiagonalMatMulCpu},
};

}  // namespace

std::span<const OpDef> SolverOps() { return kOps; }

}  // namespace tensorctl
