// Matmuls. BLAS counts down columns, so it sees each of our matrices as its transpose, and is
// asked for the transposed matmul: the right operand goes first.
#include <algorithm>

#include "lib/gpu/layer.h"
#include "lib/ops/geometry.h"

namespace tensorctl {
namespace {

void BuildDense(Builder& b) {
  const Buffer rows = b.FloatInput(0);
  const int64_t depth = b.shape(0)[-1];
  const int64_t columns = b.shape(1).size() / depth;
  const GpuLayer layer(b, columns, b.FloatOutput(0));
  const Buffer weights = layer.Weights(
      {columns, depth},
      b.attrs().Bool("transposed") ? std::vector<int64_t>{depth, 1} : std::vector<int64_t>{1, columns}, 0);
  layer.Compute(DenseGemm(b.shape(0).size() / depth, depth, columns), weights, rows);
}

// One of a matmul's three tensors: in place if BLAS can follow its strides, and else by way of a dense copy.
struct Operand {
  Operand(const std::vector<int64_t>& extents, const std::vector<int64_t>& strides, const std::vector<int>& batch,
          const std::vector<int>& rows, const std::vector<int>& columns, bool may_transpose) {
    const int64_t height = Shape(Pick(extents, rows)).size();
    const int64_t width = Shape(Pick(extents, columns)).size();
    const int64_t batch_stride = MergedStride(batch, strides, extents, 0).value_or(-1);
    const int64_t column_stride = MergedStride(columns, strides, extents, 1).value_or(0);
    const int64_t row_stride = MergedStride(rows, strides, extents, column_stride == 1 ? width : 1).value_or(0);
    if (batch_stride >= 0 && column_stride == 1 && row_stride >= width) {
      matrices = {width, height, row_stride, batch_stride};
    } else if (batch_stride >= 0 && may_transpose && row_stride == 1 && column_stride >= height) {
      matrices = {height, width, column_stride, batch_stride, true};
    } else {
      matrices = {width, height, width, height * width};
      std::vector<int> labels = batch;
      labels.insert(labels.end(), rows.begin(), rows.end());
      labels.insert(labels.end(), columns.begin(), columns.end());
      dense = Shape(Pick(extents, labels));
      own = {0, Pick(strides, labels)};
    }
  }

  Buffer Read(Builder& b, Buffer tensor) const {
    if (!dense) return tensor;
    const Buffer copy = b.ScratchLike(dense->size(), tensor);
    b.Copy({*dense, own, cpu::Layout::Dense(*dense)}, tensor, copy);
    return copy;
  }

  gpu::Matrices matrices;
  std::optional<Shape> dense;
  cpu::Layout own;
};

void BuildMatMul(Builder& b) {
  DeclineUnless(b.num_inputs() == 2);
  const Buffer inputs[] = {b.FloatInput(0), b.FloatInput(1)};
  const Buffer out = b.FloatOutput(0);
  const LabelledMatMul matmul = LabelMatMul(b);
  // A diagonal result would need its zeros written.
  for (int label : matmul.output.labels) DeclineUnless(std::ranges::count(matmul.output.labels, label) == 1);
  const std::vector<int64_t>& extents = matmul.extents;
  const LabelRoles roles(matmul.inputs[0], matmul.inputs[1], matmul.output, extents);
  const Operand left(extents, roles.left, roles.batch, roles.rows, roles.depth, true);
  const Operand right(extents, roles.right, roles.batch, roles.depth, roles.columns, true);
  const Operand result(extents, roles.result, roles.batch, roles.rows, roles.columns, false);
  const Buffer first = right.Read(b, inputs[roles.swaps ? 0 : 1]);
  const Buffer second = left.Read(b, inputs[roles.swaps ? 1 : 0]);
  const Buffer sums = result.dense ? b.ScratchLike(result.dense->size(), out) : out;
  CallLibrary(b, {Shape(Pick(extents, roles.batch)).size(), right.matrices, left.matrices, result.matrices},
              {first, second, sums});
  if (result.dense) b.Copy({*result.dense, cpu::Layout::Dense(*result.dense), result.own}, sums, out);
}

constexpr GpuOp kOps[] = {
    {ops::kDense, BuildDense, GpuRole::kProduct},
    {ops::kMatMul, BuildMatMul, GpuRole::kProduct},
    {ops::kBatchMatMulV2, BuildMatMul, GpuRole::kProduct},
    {ops::kEinsum, BuildMatMul, GpuRole::kProduct},
};

}  // namespace

std::span<const GpuOp> GpuMatMulOps() { return kOps; }

}  // namespace tensorctl
