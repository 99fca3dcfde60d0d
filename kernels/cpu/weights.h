// The right operand of a float32 product, and its copy in the panels that simd/tiles.h describes.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "kernels/cpu/simd/tiles.h"
#include "lib/base/pages.h"
#include "lib/base/tensor.h"

namespace tensorctl::cpu {

// Floats, which may be unaligned. Strides count floats.
struct MatrixView {
  const std::byte* data;
  int64_t depth;
  int64_t columns;
  int64_t depth_stride;
  int64_t column_stride;

  MatrixView Block(int64_t first_step, int64_t steps, int64_t first_column, int64_t count) const {
    return {data + (first_step * depth_stride + first_column * column_stride) * sizeof(float), steps, count,
            depth_stride, column_stride};
  }
};

// How many floats a row of the panels for that many columns takes.
int64_t PackedColumns(int64_t columns);

// On the calling thread.
void PackPanels(const MatrixView& matrix, float* panels);

// A constant operand. Packing all of it costs about as much as one product with few rows, so that is
// put off until it repays. Threads may share one.
class Weights : public Object {
 public:
  // `matrix` lies in `source`.
  Weights(Tensor source, const MatrixView& matrix) : source_(std::move(source)), matrix_(matrix) {}

  const MatrixView& matrix() const { return matrix_; }

  // Null on the first call, unless `now`: the caller packs a block at a time, and then calls ReleaseSource.
  const float* Panels(bool now) const;
  void ReleaseSource() const;

 private:
  Tensor source_;
  MatrixView matrix_;
  mutable std::atomic<bool> was_used_ = false;
  mutable std::once_flag packing_;
  mutable Pages panels_;
};

// On all threads.
void PackAllPanels(const MatrixView& matrix, float* panels);

}  // namespace tensorctl::cpu
