// Runs a chain of float32 elementwise functions in one pass over memory, a cache-sized block at a time.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/common/broadcast.h"
#include "kernels/cpu/block_program.h"

namespace tensorctl::cpu {

class FloatProgramPlan {
 public:
  // Every input must broadcast to `output`.
  FloatProgramPlan(FloatProgram program, const Shape& output, std::span<const Shape> inputs);

  void Run(std::span<const float* const> inputs, float* out) const;

 private:
  struct Input {
    int64_t size = 0;
    bool repeats = false;                 // It is short, and simply comes round again and again.
    std::optional<BroadcastPlan> spread;  // Set if it neither repeats nor is one value or as large as the output.
  };

  void RunRange(int64_t begin, int64_t end, std::span<const float* const> inputs, float* out) const;

  BlockProgram program_;
  std::vector<Input> inputs_;
  int64_t size_;
};

}  // namespace tensorctl::cpu
