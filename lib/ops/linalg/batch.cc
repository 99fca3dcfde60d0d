#include "lib/ops/linalg/batch.h"

#include <cmath>

#include "kernels/cpu/strided_copy.h"
#include "lib/base/cast.h"

namespace tensorctl {

Kernel PerMatrixKernel(const PrepareContext& c, std::function<Matrices(const Matrices&)> function, DType dtype) {
  int count = 0;
  Shape batch;
  for (; count < c.num_inputs() && c.shape(count).rank() >= 2; ++count)
    batch = BroadcastShapes(batch, BatchOf(c.shape(count)));
  return [function = std::move(function), dtype, count, batch](RunContext& r) {
    for (int i = 0; i < r.num_outputs(); ++i) ClearElements(r.output(i));
    Matrices inputs(count);
    for (int i = 0; i < count; ++i) {
      inputs[i] = cpu::Broadcast(r.input(i), batch + r.input(i).shape().Slice(-2));
      if (inputs[i].size() == 0) return;
    }
    const auto elements = static_cast<double>(inputs[0].size()) / static_cast<double>(batch.size());
    ParallelFor(batch.size(), 1000 + 10 * std::pow(elements, 1.5), [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        Matrices matrices(count);
        for (int i = 0; i < count; ++i) {
          const Shape shape = inputs[i].shape().Slice(-2);
          matrices[i] = Cast(inputs[i].Part(item * shape.size(), shape), dtype);
        }
        const Matrices results = function(matrices);
        for (int i = 0; i < std::ssize(results); ++i) {
          if (results[i])
            CopyElements(Cast(results[i], r.output(i).dtype()), 0, r.output(i), item * results[i].size(),
                         results[i].size());
        }
      }
    });
  };
}

Shape SquareShape(const InferContext& c, int i) {
  const Shape& shape = c.ShapeOfRankBetween(i, 2);
  Require(Compatible(shape[-2], shape[-1]), "{} has shape {}, but its matrices must be square", c.InputName(i), shape);
  const int64_t size = std::max(shape[-2], shape[-1]);
  return BatchOf(shape) + Shape{size, size};
}

cpu::LuFactors FactorInvertible(const Tensor& matrix) {
  cpu::LuFactors factors = cpu::FactorLu(matrix);
  for (int64_t i = 0; i < matrix.size(); i += matrix.dim(0) + 1) {
    const bool is_zero =
        matrix.dtype() == DType::kFloat64 ? factors.lu.data<double>()[i] == 0 : factors.lu.data<Complex>()[i] == 0.0;
    Require(!is_zero, "the matrix is not invertible");
  }
  return factors;
}

Tensor NanMatrix(const Shape& shape) { return cpu::Broadcast(Tensor::Scalar(Complex(std::nan(""))), shape); }

Tensor IdentityMatrix(DType dtype, int64_t size) {
  Tensor identity = Tensor::Zeros(dtype, {size, size});
  const Tensor one = Cast(Tensor::Scalar(1), dtype);
  for (int64_t i = 0; i < size; ++i) CopyElements(one, 0, identity, i * size + i, 1);
  return identity;
}

}  // namespace tensorctl
