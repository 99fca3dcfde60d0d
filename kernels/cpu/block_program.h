// Runs a FloatProgram on a block of rows that is small enough for its values to stay in the first-level cache. What
// depends only on values that stand for whole rows, such as their means, is computed once for each row.
#pragma once

#include <span>
#include <vector>

#include "kernels/common/float_function.h"
#include "kernels/cpu/simd/functions.h"

namespace tensorctl::cpu {

class BlockProgram {
 public:
  static constexpr int kMostValues = 64;         // Inputs and instructions together.
  static constexpr int64_t kBlockFloats = 2048;  // A good size for a block.

  struct Block {
    float* out;  // May be an input.
    int64_t out_stride;
    int64_t rows;
    int64_t columns;
  };

  BlockProgram(FloatProgram program, int inputs);

  bool empty() const { return program_.empty(); }
  double CyclesPerElement() const;
  // The working memory that Run needs for any number of such rows.
  int64_t RoomFloats(int64_t columns) const { return buffer_count_ * BufferFloats(columns); }

  // On the calling thread. It cuts the rows into blocks itself.
  void Run(std::span<const FloatOperand> inputs, const Block& block, float* room) const;

 private:
  static int64_t BufferFloats(int64_t columns);
  void RunBlock(FloatOperand* values, const Block& block, float* room) const;

  FloatProgram program_;
  int inputs_;
  std::vector<int> buffers_;  // By instruction. Values that are not alive at the same time share one.
  int buffer_count_ = 0;
};

}  // namespace tensorctl::cpu
