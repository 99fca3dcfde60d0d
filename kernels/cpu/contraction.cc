#include "kernels/cpu/contraction.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/matmul.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

std::vector<int64_t> Pick(const std::vector<int64_t>& by_label, const std::vector<int>& labels) {
  std::vector<int64_t> picked(labels.size());
  std::ranges::transform(labels, picked.begin(), [&](int label) { return by_label[label]; });
  return picked;
}

// The stride of the labels taken as one axis, if they can be. With no label, any stride will do.
std::optional<int64_t> MergedStride(const std::vector<int>& labels, const std::vector<int64_t>& strides,
                                    const std::vector<int64_t>& extents, int64_t if_none) {
  for (size_t i = 1; i < labels.size(); ++i) {
    if (strides[labels[i - 1]] != strides[labels[i]] * extents[labels[i]]) return std::nullopt;
  }
  return labels.empty() ? if_none : strides[labels.back()];
}

}  // namespace

std::vector<int64_t> LabelledShape::StridesByLabel(size_t label_count) const {
  std::vector<int64_t> by_label(label_count);
  const std::vector<int64_t> strides = StridesOf(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) by_label[labels[axis]] += shape[axis] > 1 ? strides[axis] : 0;
  return by_label;
}

Contraction::Contraction(DType dtype, const LabelledShape& a, const LabelledShape& b, const LabelledShape& out,
                         const std::vector<int64_t>& extents)
    : dtype_(dtype) {
  std::vector<int64_t> left = a.StridesByLabel(extents.size());
  std::vector<int64_t> right = b.StridesByLabel(extents.size());
  const std::vector<int64_t> result = out.StridesByLabel(extents.size());
  std::vector<int> order(extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int label) { return extents[label] == 1; });
  std::ranges::sort(order, std::greater(),
                    [&](int label) { return std::tuple(result[label], left[label], right[label]); });
  // The vectors run along the right operand's columns, so the output's innermost label should be one of them.
  const auto innermost = std::ranges::find(order, 1, [&](int label) { return result[label]; });
  const bool has_columns = std::ranges::any_of(order, [&](int label) { return result[label] > 0 && left[label] == 0; });
  swaps_ = innermost != order.end() && right[*innermost] == 0 && has_columns;
  if (swaps_) std::swap(left, right);
  std::vector<int> batch;
  std::vector<int> rows;
  std::vector<int> columns;
  std::vector<int> depth;
  for (int label : order)
    (result[label] == 0 ? depth : right[label] == 0 ? rows : left[label] == 0 ? columns : batch).push_back(label);
  batch_ = Shape(Pick(extents, batch));
  rows_ = Shape(Pick(extents, rows)).size();
  columns_ = Shape(Pick(extents, columns)).size();
  depth_ = Shape(Pick(extents, depth)).size();
  left_ = Arrange(kLeft, left, batch, rows, depth, extents);
  right_ = Arrange(kRight, right, batch, depth, columns, extents);
  out_ = Arrange(kOut, result, batch, rows, columns, extents);
  if (dtype != DType::kFloat32) return;
  const Segment whole{0, depth_};
  product_.emplace(RowLayout::Strided(rows_, left_.row_stride), std::span(&whole, 1), columns_,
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

void Contraction::Multiply(int64_t index, const Tensor& left, const Tensor& right, Tensor& out) const {
  const auto offset = [&](const Matrices& matrices) {
    int64_t elements = 0;
    for (int64_t axis = batch_.rank() - 1, rest = index; rest > 0; rest /= batch_[axis--])
      elements += rest % batch_[axis] * matrices.batch_strides[axis];
    return elements * out.element_size();
  };
  const std::byte* a = left.bytes() + offset(left_);
  const std::byte* b = right.bytes() + offset(right_);
  std::byte* c = out.mutable_bytes() + offset(out_);
  if (!product_) return MatMul(dtype_, {rows_, columns_, depth_}, a, b, c);
  product_->Run(reinterpret_cast<const float*>(a),
                MatrixView{b, depth_, columns_, right_.row_stride, right_.column_stride},
                {reinterpret_cast<float*>(c), out_.row_stride});
}

void Contraction::Run(const Tensor& a, const Tensor& b, Tensor& out) const {
  const auto arranged = [&](const Matrices& matrices, const Tensor& tensor) {
    if (!matrices.copy) return product_ && &matrices == &right_ ? tensor : tensor.Aligned();
    Tensor dense(dtype_, matrices.dense_shape);
    matrices.copy->Run(tensor.Aligned(), dense);
    return dense;
  };
  const Tensor left = arranged(left_, swaps_ ? b : a);
  const Tensor right = arranged(right_, swaps_ ? a : b);
  Tensor result = out_.copy ? Tensor(dtype_, out_.dense_shape) : out;
  const double cycles = 100 + static_cast<double>(rows_) * static_cast<double>(columns_ * depth_) / (product_ ? 16 : 1);
  ParallelFor(batch_.size(), cycles, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) Multiply(i, left, right, result);
  });
  if (out_.copy) out_.copy->Run(result, out);
}

}  // namespace tensorctl::cpu
