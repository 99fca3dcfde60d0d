// "@Cell" is a "@Dense" of two matrices, a Split of its columns into gates, and the "@Elementwise" nodes after that.
#pragma once

#include <vector>

#include "lib/ops/fused/epilogue.h"

namespace tensorctl {

// The epilogue is the matmul's.
struct CellParameters : FusedParameters {
  struct Program {
    FloatProgram instructions;
    std::vector<int> inputs;  // Numbered as kernels/cpu/cell.h describes.
  };

  explicit CellParameters(const FusedParameters& matmul) : FusedParameters(matmul) {}

  std::string Describe() const override;

  int64_t gates = 0;
  std::vector<Program> programs;  // One for each output.
};

}  // namespace tensorctl
