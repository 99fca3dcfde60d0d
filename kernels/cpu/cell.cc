#include "kernels/cpu/cell.h"

#include <algorithm>

#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

constexpr int64_t kColumnUnit = 4 * kMostLanes;  // A whole panel on every target.
constexpr int64_t kRowUnit = 4;
constexpr int64_t kMostPartRows = 8 * kTileRows;
constexpr int64_t kLeastTaskWeights = 32 * 1024;  // For one row. Reading them is worth a thread.
// Weights that every core can keep. Tasks then take whole rows, and need no other task's results in the next step.
constexpr int64_t kMostSharedWeights = 96 * 1024;

}  // namespace

struct CellPlan::Job {
  const float* left;
  const Destination& gemm;
  std::span<const float* const> tensors;
  std::span<float* const> results;
  std::optional<PanelsOfRun> panels[CellLayout::kMostGates];
};

CellPlan::CellPlan(CellLayout layout, const Filter& weights) : layout_(std::move(layout)) {
  for (const CellLayout::Program& program : layout_.programs) {
    programs_.emplace_back(program.instructions, static_cast<int>(program.inputs.size()));
    room_floats_ = std::max(room_floats_, programs_.back().RoomFloats(layout_.width));
  }
  const int64_t columns = layout_.gates * layout_.width;
  const int64_t weight_count = layout_.depth * columns;
  const int64_t tasks =
      std::clamp<int64_t>(std::max<int64_t>(layout_.rows / 3, 1) * weight_count / kLeastTaskWeights, 1, ThreadCount());
  if (weight_count > kMostSharedWeights || layout_.rows < 2 * kRowUnit)
    column_tasks_ = std::min(tasks, CeilDiv(layout_.width, kColumnUnit));
  row_tasks_ = std::max(std::min(tasks / column_tasks_, layout_.rows / kRowUnit), CeilDiv(layout_.rows, kMostPartRows));
  const int64_t packed = column_tasks_ > 1 && layout_.width % kColumnUnit != 0 ? layout_.width : columns;
  const MatrixView whole = weights.Matrix(columns);
  for (int64_t first = 0; first < columns; first += packed)
    weights_.push_back(WeightsIn(weights, whole.Block(0, layout_.depth, first, packed)));
  gemm_.emplace(RowLayout::Strided(layout_.rows, layout_.depth), std::array{Segment{0, layout_.depth}}, packed, 1);
}

void CellPlan::Run(const float* left, const Destination& gemm, std::span<const float* const> tensors,
                   std::span<float* const> results) const {
  Job job{left, gemm, tensors, results};
  for (size_t i = 0; i < weights_.size(); ++i) job.panels[i].emplace(weights_[i].get(), false);
  const int64_t units = CeilDiv(layout_.width, kColumnUnit);
  const auto row = [&](int64_t task) { return layout_.rows * task / row_tasks_; };
  const auto column = [&](int64_t task) { return std::min(units * task / column_tasks_ * kColumnUnit, layout_.width); };
  ParallelTasks(row_tasks_ * column_tasks_, [&](int64_t task) {
    const int64_t down = task % row_tasks_;
    const int64_t across = task / row_tasks_;
    RunPart(job, {row(down), row(down + 1), column(across), column(across + 1)});
  });
}

void CellPlan::RunPart(const Job& job, const GemmPlan::Part& part) const {
  const int64_t width = layout_.width;
  const int64_t rows = part.end_row - part.first_row;
  const int64_t stride = job.gemm.row_stride;
  const Scratch room(room_floats_ + rows * stride);
  Destination sums = job.gemm;
  sums.data = room.data() + room_floats_;
  if (sums.residual != nullptr) sums.residual += part.first_row * stride;
  if (column_tasks_ == 1) gemm_->RunPart(job.left, *job.panels[0], {part.first_row, part.end_row, 0, stride}, sums);
  for (int64_t i = 0; column_tasks_ > 1 && i < layout_.gates; ++i) {
    const int64_t gate = job.panels[0]->is_reversed() ? layout_.gates - 1 - i : i;
    const bool is_apart = weights_.size() > 1;
    const int64_t start = is_apart ? 0 : gate * width;
    gemm_->RunPart(job.left, *job.panels[is_apart ? gate : 0],
                   {part.first_row, part.end_row, start + part.first_column, start + part.end_column},
                   sums.At(0, gate * width + part.first_column));
  }
  FloatOperand values[CellLayout::kMostValues];
  FloatOperand* next = values;
  for (int64_t gate = 0; gate < layout_.gates; ++gate) *next++ = {sums.data + gate * width + part.first_column, stride};
  for (const CellOperand& operand : layout_.operands) {
    const int64_t offset =
        operand.offset + part.first_row * operand.row_stride + (operand.is_per_row ? 0 : part.first_column);
    *next++ = {job.tensors[operand.tensor] + offset, operand.row_stride, operand.is_per_row};
  }
  for (size_t i = 0; i < programs_.size(); ++i) {
    FloatOperand inputs[CellLayout::kMostValues];
    const std::vector<int>& picks = layout_.programs[i].inputs;
    std::ranges::transform(picks, inputs, [&](int value) { return values[value]; });
    float* const result = job.results[i] + part.first_row * width + part.first_column;
    programs_[i].Run({inputs, picks.size()}, {result, width, rows, part.end_column - part.first_column}, room.data());
    *next++ = {result, width};
  }
}

}  // namespace tensorctl::cpu
