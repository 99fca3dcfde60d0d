// Eigen's decompositions, less the parts that cost most to compile. For linalg.cc alone.
#pragma once

#include <algorithm>

#include "kernels/cpu/reflections.h"

// The packet code is most of what Eigen costs to compile, and with two doubles to a packet it gains little.
#define EIGEN_DONT_VECTORIZE
#define EIGEN_MATRIXBASE_PLUGIN "kernels/cpu/lean_eigen_members.inc"
#include <Eigen/Core>

namespace Eigen::internal {

// Applies the reflections in the columns of `vectors`: the last one first if `forward`. Eigen's own function of this
// name instantiates a triangular matmul for each kind of operand. This one is chosen because it is constrained, and
// declared before the modules that call it.
template <class Target, class Vectors, class Coefficients>
requires(!bool(Target::IsRowMajor) &&
         !bool(Vectors::IsRowMajor)) void apply_block_householder_on_the_left(Target& target, const Vectors& vectors,
                                                                              const Coefficients& h, bool forward) {
  constexpr Index kColumns = 32;  // Few enough to stay in the cache from one reflection to the next.
  const Index stride = target.outerStride();
  for (Index first = 0; first < target.cols(); first += kColumns) {
    const Index columns = std::min(kColumns, target.cols() - first);
    for (Index step = 0; step < vectors.cols(); ++step) {
      const Index k = forward ? vectors.cols() - 1 - step : step;
      const tensorctl::cpu::Reflection<typename Target::Scalar> reflection{
          vectors.data() + k * vectors.outerStride() + k + 1, h.coeff(k)};
      reflection.ApplyOnTheLeft(target.data() + first * stride + k, target.rows() - k, columns, stride);
    }
  }
}

}  // namespace Eigen::internal

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
