// The right operand of a float32 GEMM, and its copy in the panels that simd/tiles.h describes.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/tiles.h"
#include "lib/base/function_ref.h"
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

// A constant's other form, such as its panels. Fresh memory costs about as much as one use of it, so the form is kept
// only from the second use on. Threads may share one.
class LazyCopy : public Object {
 public:
  explicit LazyCopy(Tensor source) : source_(std::move(source)) {}

  const Tensor& source() const { return source_; }

  const float* Kept(int64_t floats, FunctionRef<void(float*)> make) const;
  // Null on the first call: the caller then makes what it needs in scratch memory, and calls ReleaseSource.
  const float* IfUsedBefore(int64_t floats, FunctionRef<void(float*)> make) const;
  void ReleaseSource() const;

 private:
  Tensor source_;
  mutable std::atomic<bool> was_used_ = false;
  mutable std::once_flag making_;
  mutable Pages copy_;
};

// A constant operand.
class Weights : public LazyCopy {
 public:
  // `matrix` lies in `source`.
  Weights(Tensor source, const MatrixView& matrix) : LazyCopy(std::move(source)), matrix_(matrix) {}

  const MatrixView& matrix() const { return matrix_; }
  const float* Panels() const;
  const float* PanelsIfUsedBefore() const;
  bool IsFinite() const;  // Looks at the panels, once.
  // Alternates from call to call.
  bool Reverse() const;

 private:
  MatrixView matrix_;
  mutable std::atomic<bool> is_reversed_ = false;
  mutable std::once_flag checking_;
  mutable bool is_finite_ = false;
};

// An operand's panels, for the span of one run.
class PanelsOfRun {
 public:
  // Unless `packs_all`, panels that are not kept are left to the tasks, which pack a block at a time.
  PanelsOfRun(const Weights* weights, bool packs_all);  // Holds nothing for null.
  PanelsOfRun(const MatrixView& matrix, bool packs_all);
  PanelsOfRun(const PanelsOfRun&) = delete;
  ~PanelsOfRun();

  const MatrixView& matrix() const { return matrix_; }
  const float* data() const { return data_; }  // Null if the tasks have to pack.
  // Whether to read the panels from the last to the first. If they do not quite fit in a cache, starting where the
  // run before ended still finds most of them there.
  bool is_reversed() const { return is_reversed_; }
  // Whether the panels are kept ones, in which nothing times zero is NaN.
  bool CanSkipZeros() const { return kept_ != nullptr && kept_->IsFinite(); }

 private:
  void PackAll();

  MatrixView matrix_{};
  const float* data_ = nullptr;
  bool is_reversed_ = false;
  const Weights* kept_ = nullptr;
  const Weights* first_used_ = nullptr;
  std::optional<Scratch> scratch_;
};

inline void PrefetchFloats(const std::byte* data, int64_t count) {
  constexpr size_t kCacheLine = 64;
  for (size_t offset = 0; offset < count * sizeof(float) + kCacheLine; offset += kCacheLine)
    __builtin_prefetch(data + offset, 0, 2);
}

}  // namespace tensorctl::cpu
