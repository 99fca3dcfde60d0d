// Runs a function of single matrices over the batch that an op's inputs hold in their leading axes.
#pragma once

#include <complex>
#include <functional>
#include <vector>

#include "kernels/cpu/linalg.h"
#include "lib/ops/op.h"

namespace tensorctl {

using Complex = std::complex<double>;
using Matrices = std::vector<Tensor>;

// `function` gets one matrix, as `dtype`, from each input of rank 2 or more, whose batches broadcast. Its results
// are cast to the outputs' dtypes. An output for which it gives nothing is zeros, as are all when an input is empty.
Kernel PerMatrixKernel(const PrepareContext& c, std::function<Matrices(const Matrices&)> function,
                       DType dtype = DType::kComplex128);

inline DType WidestOfKind(DType dtype) { return kComplexes.contains(dtype) ? DType::kComplex128 : DType::kFloat64; }

// The shape of input i, which must hold square matrices.
Shape SquareShape(const InferContext& c, int i);

// The leading axes of a shape of matrices.
inline Shape BatchOf(const Shape& matrices) { return matrices.Slice(0, -2); }

// A matrix with a zero pivot is bad input.
cpu::LuFactors FactorInvertible(const Tensor& matrix);

Tensor NanMatrix(const Shape& shape);
Tensor IdentityMatrix(DType dtype, int64_t size);

}  // namespace tensorctl
