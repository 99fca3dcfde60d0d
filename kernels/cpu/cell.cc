#include "kernels/cpu/cell.h"

#include <algorithm>

#include "lib/base/parallel.h"

namespace tensorctl::cpu {

CellPlan::CellPlan(int64_t rows, int64_t depth, int64_t gates, int64_t width, std::vector<Program> programs)
    : rows_(rows),
      gates_(gates),
      width_(width),
      gemm_(RowLayout::Strided(rows, depth), std::array{Segment{0, depth}}, gates * width, 1),
      programs_(std::move(programs)) {
  constexpr int64_t kLeastTaskWeights = 32 * 1024;  // For one row. Reading them is worth a thread.
  const int64_t affordable = std::max<int64_t>(rows / 3, 1) * depth * gates * width / kLeastTaskWeights;
  tasks_ = std::clamp<int64_t>(affordable, 1, std::min<int64_t>(ThreadCount(), width / kUnit));
}

void CellPlan::Run(const float* left, const Weights& right, Destination gemm, std::span<const float* const> operands,
                   std::span<float* const> results) const {
  const int64_t size = rows_ * width_;
  // The GEMM as it is, and, unless that is the same, a gate at a time.
  const Scratch room((rows_ == 1 ? 1 : 2) * gates_ * size);
  gemm.data = room.data();
  float* const gates = room.data() + (rows_ == 1 ? 0 : gates_ * size);
  const float* values[kMostValues];
  for (int64_t g = 0; g < gates_; ++g) values[g] = gates + g * size;
  std::ranges::copy(results, std::ranges::copy(operands, values + gates_).out);
  const PanelsOfRun panels(&right, false);
  ParallelTasks(tasks_, [&](int64_t task) {
    const int64_t first = width_ / kUnit * task / tasks_ * kUnit;
    const int64_t end = width_ / kUnit * (task + 1) / tasks_ * kUnit;
    for (int64_t i = 0; i < gates_; ++i) {
      const int64_t g = panels.is_reversed() ? gates_ - 1 - i : i;
      const Destination out = gemm.At(0, g * width_ + first);
      gemm_.RunPart(left, panels, {0, rows_, g * width_ + first, g * width_ + end}, out);
      for (int64_t row = 0; rows_ > 1 && row < rows_; ++row)
        std::copy_n(out.At(row, 0).data, end - first, gates + g * size + row * width_ + first);
    }
    for (size_t i = 0; i < programs_.size(); ++i) {
      const float* inputs[FloatProgramPlan::kMostValues];
      const std::vector<int>& picks = programs_[i].inputs;
      std::ranges::transform(picks, inputs, [&](int value) { return values[value]; });
      const std::span<const float* const> picked(inputs, picks.size());
      if (tasks_ == 1) programs_[i].plan.RunRange(0, size, picked, results[i]);
      for (int64_t row = 0; tasks_ > 1 && row < rows_; ++row)
        programs_[i].plan.RunRange(row * width_ + first, row * width_ + end, picked, results[i]);
    }
  });
}

}  // namespace tensorctl::cpu
