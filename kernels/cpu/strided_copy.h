// Copies a block of elements from one layout to another: a transpose, slice, reversal, tiling or fill.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl::cpu {

// Where the elements of a block lie in a tensor, counted in elements. A stride may be negative, or 0 in a source.
struct Layout {
  int64_t offset = 0;
  std::vector<int64_t> strides;

  static Layout Dense(const Shape& shape) { return {0, StridesOf(shape)}; }
  // Every element of the block is the tensor's first.
  static Layout Repeated(int rank) { return {0, std::vector<int64_t>(rank)}; }
  // The layout of `shape` when broadcast to `rank` axes.
  static Layout Broadcast(const Shape& shape, int rank);
};

// Planned once for any dtype. Threads may share it.
class StridedCopy {
 public:
  StridedCopy(const Shape& block, const Layout& from, const Layout& to);

  // The caller sees to it that the block lies within both. They may be one tensor if the two places do not overlap.
  void Run(const Tensor& from, Tensor& to) const;

  struct Axis {
    int64_t length = 1;
    int64_t from = 0;  // The strides.
    int64_t to = 0;
  };

  // The same copy for another device to make. The axes are merged, and in no particular order.
  bool is_empty() const { return tiles_ == 0; }
  std::vector<Axis> axes() const;
  int64_t from_offset() const { return from_offset_; }
  int64_t to_offset() const { return to_offset_; }

 private:
  // The work is cut into tiles over two axes, so that a transpose uses each cache line while it has it.
  std::vector<Axis> outer_;
  Axis rows_;
  Axis columns_;
  int64_t tile_rows_ = 1;
  int64_t tile_columns_ = 1;
  int64_t tiles_ = 0;
  int64_t from_offset_;
  int64_t to_offset_;
};

// The tensor itself if it has that shape already.
Tensor Broadcast(const Tensor& tensor, const Shape& shape);

// Axis i of the dense result is axis order[i] of `shape`.
StridedCopy PlanTranspose(const Shape& shape, const std::vector<int64_t>& order);

}  // namespace tensorctl::cpu
