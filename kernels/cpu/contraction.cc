#include "kernels/cpu/contraction.h"

#include "kernels/cpu/matmul.h"
#include "kernels/cpu/simd/rows.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {

Contraction::Contraction(DType dtype, const LabelledShape& a, const LabelledShape& b, const LabelledShape& out,
                         const std::vector<int64_t>& extents)
    : dtype_(dtype) {
  const auto [swaps, left, right, result, batch, rows, columns, depth] = LabelRoles(a, b, out, extents);
  swaps_ = swaps;
  batch_ = Shape(Pick(extents, batch));
  rows_ = Shape(Pick(extents, rows)).size();
  columns_ = Shape(Pick(extents, columns)).size();
  depth_ = Shape(Pick(extents, depth)).size();
  left_ = Arrange(kLeft, left, batch, rows, depth, extents);
  right_ = Arrange(kRight, right, batch, depth, columns, extents);
  out_ = Arrange(kOut, result, batch, rows, columns, extents);
  if (dtype != DType::kFloat32) return;
  const Segment whole{0, depth_};
  gemm_.emplace(RowLayout::Strided(rows_, left_.row_stride), std::span(&whole, 1), columns_,
                batch_.size() < 2 * ThreadCount() ? ThreadCount() : 1);
}

Contraction::Matrices Contraction::Arrange(Role role, const std::vector<int64_t>& strides,
                                           const std::vector<int>& batch, const std::vector<int>& rows,
                                           const std::vector<int>& columns, const std::vector<int64_t>& extents) const {
  const int64_t width = Shape(Pick(extents, columns)).size();
  const std::optional<int64_t> row_stride = MergedStride(rows, strides, extents, width);
  const std::optional<int64_t> column_stride = MergedStride(columns, strides, extents, 1);
  const bool fits = dtype_ == DType::kFloat32 ? row_stride && column_stride && (role == kRight || column_stride == 1)
                                              : row_stride == width && column_stride == 1;
  if (fits) return {Pick(strides, batch), *row_stride, *column_stride};
  std::vector<int> labels = batch;
  labels.insert(labels.end(), rows.begin(), rows.end());
  labels.insert(labels.end(), columns.begin(), columns.end());
  const Shape shape(Pick(extents, labels));
  const Layout dense = Layout::Dense(shape);
  const Layout own{0, Pick(strides, labels)};
  return {{dense.strides.begin(), dense.strides.begin() + batch_.rank()},
          width,
          1,
          role == kOut ? StridedCopy(shape, dense, own) : StridedCopy(shape, own, dense),
          shape};
}

int64_t Contraction::OffsetOf(const Matrices& matrices, int64_t index) const {
  int64_t elements = 0;
  for (int axis = batch_.rank() - 1; index > 0; index /= batch_[axis--])
    elements += index % batch_[axis] * matrices.batch_strides[axis];
  return elements;
}

MatrixView Contraction::RightMatrix(const Tensor& right, int64_t index) const {
  return {right.bytes() + OffsetOf(right_, index) * sizeof(float), depth_, columns_, right_.row_stride,
          right_.column_stride};
}

void Contraction::KeepPacked(const Filter& right) {
  // Smaller matrices are packed in the time that it takes to find a kept one.
  constexpr int64_t kLeastFloats = 1024;
  constexpr int64_t kMostMatrices = 4096;
  if (!gemm_ || right_.copy || columns_ == 1 || depth_ * columns_ < kLeastFloats || batch_.size() > kMostMatrices)
    return;
  for (int64_t i = 0; i < batch_.size(); ++i) weights_.push_back(WeightsIn(right, RightMatrix(right.tensor, i)));
}

void Contraction::Multiply(int64_t index, const Tensor& left, const Tensor& right, Tensor& out) const {
  const std::byte* a = left.bytes() + OffsetOf(left_, index) * out.element_size();
  const std::byte* b = right.bytes() + OffsetOf(right_, index) * out.element_size();
  std::byte* c = out.mutable_bytes() + OffsetOf(out_, index) * out.element_size();
  if (!gemm_) return MatMul(dtype_, {rows_, columns_, depth_}, a, b, c);
  // A tile would use one lane of each vector.
  if (columns_ == 1 && right_.row_stride == 1 && (rows_ == 1 || depth_ >= kMostLanes)) {
    return ParallelFor(rows_, 10 + static_cast<double>(depth_) / 8, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        reinterpret_cast<float*>(c)[row * out_.row_stride] =
            DotOfRows(reinterpret_cast<const float*>(a) + row * left_.row_stride, b, depth_);
      }
    });
  }
  const Destination to{reinterpret_cast<float*>(c), out_.row_stride};
  if (!weights_.empty()) return gemm_->Run(reinterpret_cast<const float*>(a), *weights_[index], to);
  gemm_->Run(reinterpret_cast<const float*>(a), RightMatrix(right, index), to);
}

void Contraction::Run(const Tensor& a, const Tensor& b, Tensor& out) const {
  const auto arranged = [&](const Matrices& matrices, const Tensor& tensor) {
    if (!matrices.copy) return gemm_ && &matrices == &right_ ? tensor : tensor.Aligned();
    Tensor dense(dtype_, matrices.dense_shape);
    matrices.copy->Run(tensor.Aligned(), dense);
    return dense;
  };
  const Tensor left = arranged(left_, swaps_ ? b : a);
  const Tensor right = arranged(right_, swaps_ ? a : b);
  Tensor result = out_.copy ? Tensor(dtype_, out_.dense_shape) : out;
  const double cycles = 100 + static_cast<double>(rows_) * static_cast<double>(columns_ * depth_) / (gemm_ ? 16 : 1);
  ParallelFor(batch_.size(), cycles, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) Multiply(i, left, right, result);
  });
  if (out_.copy) out_.copy->Run(result, out);
}

}  // namespace tensorctl::cpu
