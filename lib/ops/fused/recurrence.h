// "@Cell" is a "@Dense" of two matrices, its columns cut into gates, and the "@Elementwise" nodes after that.
#pragma once

#include "kernels/cpu/cell.h"
#include "lib/ops/fused/epilogue.h"

namespace tensorctl {

// The epilogue is the matmul's.
struct CellParameters : FusedParameters {
  explicit CellParameters(const FusedParameters& matmul) : FusedParameters(matmul) {}

  std::string Describe() const override;

  cpu::CellLayout layout;  // With a program for each output.
};

}  // namespace tensorctl
