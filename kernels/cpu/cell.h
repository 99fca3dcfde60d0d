// One step of a recurrent cell: a GEMM whose columns are cut into equal gates, then elementwise programs over those.
// A task takes the same columns of every gate through all of it, so threads meet once and exchange only the results.
#pragma once

#include "kernels/cpu/float_program.h"
#include "kernels/cpu/gemm.h"

namespace tensorctl::cpu {

class CellPlan {
 public:
  // A gate's width must be a multiple of this.
  static constexpr int64_t kUnit = 4 * kMostLanes;
  static constexpr int kMostValues = 32;

  // Values are numbered: the gates, then the caller's operands, then each program's result.
  struct Program {
    FloatProgramPlan plan;  // Its result is [rows, width].
    std::vector<int> inputs;
  };

  CellPlan(int64_t rows, int64_t depth, int64_t gates, int64_t width, std::vector<Program> programs);

  // `gemm` has the epilogue and residual, but no data.
  void Run(const float* left, const Weights& right, Destination gemm, std::span<const float* const> operands,
           std::span<float* const> results) const;

 private:
  int64_t rows_;
  int64_t gates_;
  int64_t width_;
  int64_t tasks_;
  GemmPlan gemm_;
  std::vector<Program> programs_;
};

}  // namespace tensorctl::cpu
