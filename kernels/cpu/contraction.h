// The contraction of two tensors whose axes are matched by labels, as in Einstein's notation, in any numeric
// dtype but the halves. It is a batch of matmuls. A float32 operand is used where it lies
// whenever its strides allow, so attention's transposes move no data.
#pragma once

#include <optional>
#include <vector>

#include "kernels/common/labels.h"
#include "kernels/cpu/convolution.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/strided_copy.h"

namespace tensorctl::cpu {

class Contraction {
 public:
  // The arguments are those of LabelRoles.
  Contraction(DType dtype, const LabelledShape& a, const LabelledShape& b, const LabelledShape& out,
              const std::vector<int64_t>& extents);

  // Which of the two, 0 or 1, gives the matmuls their columns.
  int right_input() const { return swaps_ ? 0 : 1; }
  // Says that that one will always be this constant.
  void KeepPacked(const Filter& right);

  // The inputs may be unaligned.
  void Run(const Tensor& a, const Tensor& b, Tensor& out) const;

 private:
  // One of the three tensors as a batch of matrices.
  struct Matrices {
    std::vector<int64_t> batch_strides;
    int64_t row_stride = 0;
    int64_t column_stride = 0;
    std::optional<StridedCopy> copy;  // To or from a dense tensor of `dense_shape`, if it cannot be used in place.
    Shape dense_shape;
  };
  enum Role { kLeft, kRight, kOut };

  Matrices Arrange(Role role, const std::vector<int64_t>& strides, const std::vector<int>& batch,
                   const std::vector<int>& rows, const std::vector<int>& columns,
                   const std::vector<int64_t>& extents) const;
  int64_t OffsetOf(const Matrices& matrices, int64_t index) const;  // In elements.
  MatrixView RightMatrix(const Tensor& right, int64_t index) const;
  void Multiply(int64_t index, const Tensor& left, const Tensor& right, Tensor& out) const;

  DType dtype_;
  bool swaps_ = false;
  Shape batch_;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  int64_t depth_ = 1;
  Matrices left_;
  Matrices right_;
  Matrices out_;
  std::optional<GemmPlan> gemm_;                         // For float32.
  std::vector<std::shared_ptr<const Weights>> weights_;  // By index in the batch, or empty.
};

}  // namespace tensorctl::cpu
