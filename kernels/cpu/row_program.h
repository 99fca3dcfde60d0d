// Runs a chain of float32 elementwise functions and of reductions along the last axis, such as a layer norm, in one
// pass over memory.
#pragma once

#include <span>
#include <vector>

#include "kernels/common/broadcast.h"
#include "kernels/cpu/block_program.h"

namespace tensorctl::cpu {

class RowProgramPlan {
 public:
  // Every input must broadcast to `whole`. The output has that shape, or one value for each of its rows.
  RowProgramPlan(FloatProgram program, const Shape& whole, std::span<const Shape> inputs, int64_t output_columns);

  void Run(std::span<const float* const> inputs, float* out) const;

 private:
  BlockProgram program_;
  BroadcastPlan rows_;  // Over all axes but the last.
  std::vector<int64_t> input_columns_;
  int64_t columns_;
  int64_t output_columns_;
};

}  // namespace tensorctl::cpu
