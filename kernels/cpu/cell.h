// One step of a recurrent cell: a GEMM whose columns are cut into equal gates, then elementwise programs over those.
// A task takes its share of every gate through all of it, so threads meet once and exchange only the results.
#pragma once

#include <memory>
#include <vector>

#include "kernels/cpu/block_program.h"
#include "kernels/cpu/convolution.h"
#include "kernels/cpu/gemm.h"

namespace tensorctl::cpu {

// Where a [rows, width] value lies in one of the caller's tensors.
struct CellOperand {
  int tensor = 0;
  int64_t offset = 0;
  int64_t row_stride = 0;
  bool is_per_row = false;
};

// Values are numbered: the gates, then the operands, then each program's result.
struct CellLayout {
  static constexpr int kMostGates = 8;
  static constexpr int kMostValues = 32;

  struct Program {
    FloatProgram instructions;
    std::vector<int> inputs;
  };

  int64_t rows = 1;
  int64_t depth = 1;
  int64_t gates = 1;
  int64_t width = 1;  // Of a gate.
  std::vector<CellOperand> operands;
  std::vector<Program> programs;
};

class CellPlan {
 public:
  CellPlan(CellLayout layout, const Filter& weights);

  // `gemm` has the epilogue and residual, but no data.
  void Run(const float* left, const Destination& gemm, std::span<const float* const> tensors,
           std::span<float* const> results) const;

 private:
  struct Job;

  void RunPart(const Job& job, const GemmPlan::Part& part) const;

  CellLayout layout_;
  std::vector<BlockProgram> programs_;
  int64_t room_floats_ = 0;
  int64_t row_tasks_ = 1;
  int64_t column_tasks_ = 1;
  // One for all gates, or one each where a task's share would otherwise not start at a whole panel.
  std::vector<std::shared_ptr<const Weights>> weights_;
  std::optional<GemmPlan> gemm_;
};

}  // namespace tensorctl::cpu
