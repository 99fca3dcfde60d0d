#include "kernels/cpu/gemm.h"

#include <algorithm>

#include "kernels/cpu/scratch.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

// 128 KiB of panels in use and as much on its way leave most of a 512 KiB L2 cache to the rows.
constexpr int64_t kBlockFloats = 32 * 1024;
constexpr int64_t kBlockDepth = 512;
constexpr int64_t kMostTaskRows = 32 * kTileRows;
constexpr int64_t kRowUnit = kTileRows / 2;  // The rows of a wide tile. Shares of whole ones are more even.
constexpr double kLeastTaskFlops = 400'000;
// Reading a weight from L2 takes about as long as this many rows' arithmetic with it.
constexpr int64_t kLeastCostRows = 3;
// With more tasks than this along the rows, packing in each would repeat too much.
constexpr int64_t kMostRepacks = 2;

// Part `index` of `total` things cut into `parts`, in whole units.
int64_t Boundary(int64_t total, int64_t unit, int64_t parts, int64_t index) {
  return std::min(CeilDiv(total, unit) * index / parts * unit, total);
}

void FindRows(const RowLayout& layout, const float* left, int64_t first, std::span<const float*> rows) {
  std::array<int64_t, 4> position{};
  for (int64_t axis = 3, rest = first; rest > 0; rest /= layout.counts[axis--])
    position[axis] = rest % layout.counts[axis];
  for (size_t i = 0; i < rows.size();) {
    const float* line =
        left + position[0] * layout.strides[0] + position[1] * layout.strides[1] + position[2] * layout.strides[2];
    for (; position[3] < layout.counts[3] && i < rows.size(); ++position[3])
      rows[i++] = line + position[3] * layout.strides[3];
    for (int axis = 3; axis > 0 && position[axis] == layout.counts[axis]; --axis) {
      position[axis] = 0;
      ++position[axis - 1];
    }
  }
}

}  // namespace

GemmPlan::GemmPlan(const RowLayout& rows, std::span<const Segment> segments, int64_t columns, int threads)
    : rows_(rows), columns_(columns), panel_width_(PanelShapeOfTarget().width) {
  CutDepth(segments);
  CutTasks(threads);
}

void GemmPlan::CutDepth(std::span<const Segment> segments) {
  for (const Segment& segment : segments) depth_ += segment.length;
  const int64_t steps_per_block = CeilDiv(depth_, std::max<int64_t>(CeilDiv(depth_, kBlockDepth), 1));
  blocks_.emplace_back();
  for (Segment rest : segments) {
    while (rest.length > 0) {
      if (blocks_.back().steps == steps_per_block) blocks_.push_back({blocks_.back().first_step + steps_per_block});
      const int64_t length = std::min(rest.length, steps_per_block - blocks_.back().steps);
      blocks_.back().segments.push_back({rest.offset, length});
      blocks_.back().steps += length;
      rest = {rest.offset + length, rest.length - length};
    }
  }
  const int64_t panels = blocks_.size() > 1 ? 1 : kBlockFloats / (std::max<int64_t>(depth_, 1) * panel_width_);
  block_columns_ = std::max<int64_t>(panels, 1) * panel_width_;
}

// Every task reads all the rows or all the columns of its share, so the larger operand is the one to cut.
void GemmPlan::CutTasks(int threads) {
  const int64_t rows = rows_.size();
  const double flops =
      2.0 * static_cast<double>(std::max(rows, kLeastCostRows)) * static_cast<double>(depth_ * columns_);
  // With few rows the time goes into reading weights, and one share each lets a thread keep its own in its cache.
  const int64_t tasks_per_thread = threads == 1 || rows < kTileRows ? 1 : 8;
  const auto wanted =
      static_cast<int64_t>(std::clamp(flops / kLeastTaskFlops, 1.0, static_cast<double>(tasks_per_thread * threads)));
  const int64_t panels = std::max<int64_t>(CeilDiv(columns_, panel_width_), 1);
  const int64_t tiles = std::max<int64_t>(CeilDiv(rows, kTileRows), 1);
  is_parallel_ = wanted > 1;
  row_tasks_ = std::max<int64_t>(CeilDiv(rows, kMostTaskRows), 1);
  if (columns_ > rows) {
    column_tasks_ = std::min(panels, CeilDiv(wanted, row_tasks_));
    if (column_tasks_ < 2 * threads)
      row_tasks_ = std::clamp(std::min<int64_t>(wanted / column_tasks_, threads), row_tasks_, tiles);
  } else {
    row_tasks_ = std::clamp(wanted, row_tasks_, tiles);
    if (row_tasks_ < threads) column_tasks_ = std::min(panels, CeilDiv(wanted, row_tasks_));
  }
  // An odd task out would leave the other threads idle.
  int64_t& cut = column_tasks_ > row_tasks_ ? column_tasks_ : row_tasks_;
  if (is_parallel_ && cut > threads && CeilDiv(cut, threads) * threads <= (&cut == &row_tasks_ ? tiles : panels)) {
    cut = CeilDiv(cut, threads) * threads;
  }
}

GemmPlan GemmPlan::OfMadeRows(int64_t rows, int64_t depth, int64_t columns) {
  const Segment whole{0, depth};
  GemmPlan plan(RowLayout::Strided(rows, depth), {&whole, 1}, columns, ThreadCount());
  if (plan.is_parallel_ && plan.column_tasks_ > 1 && rows >= 2 * kTileRows * ThreadCount()) {
    plan.row_tasks_ =
        CeilDiv(std::min(plan.row_tasks_ * plan.column_tasks_, rows / (4 * kTileRows) + 1), ThreadCount()) *
        ThreadCount();
    plan.column_tasks_ = 1;
  }
  return plan;
}

void GemmPlan::Run(const float* left, const Weights& right, const Destination& out) const {
  RunTasks(left, {&right, row_tasks_ > kMostRepacks}, out);
}

void GemmPlan::Run(const float* left, const MatrixView& right, const Destination& out) const {
  RunTasks(left, {right, row_tasks_ > kMostRepacks}, out);
}

void GemmPlan::Run(RowMaker make_left, const Weights& right, const Destination& out) const {
  const int64_t most_rows = std::clamp<int64_t>(kBlockFloats / depth_, 4 * kTileRows, kMostTaskRows - kTileRows);
  const PanelsOfRun panels(&right, std::max(row_tasks_, CeilDiv(rows_.size(), most_rows)) > kMostRepacks);
  ForEachPart([&](const Part& part) {
    const int64_t count = part.end_row - part.first_row;
    const int64_t passes = CeilDiv(count, most_rows);
    const Scratch made((most_rows + kTileRows) * depth_);
    for (int64_t pass = 0; pass < passes; ++pass) {
      const int64_t first = Boundary(count, kRowUnit, passes, pass);
      const int64_t rows = Boundary(count, kRowUnit, passes, pass + 1) - first;
      make_left(part.first_row + first, rows, made.data());
      RunPart(made.data(), panels, {0, rows, part.first_column, part.end_column},
              out.At(part.first_row + first, part.first_column));
    }
  });
}

void GemmPlan::ForEachPart(FunctionRef<void(const Part&)> run) const {
  if (!is_parallel_) return run({0, rows_.size(), 0, columns_});
  ParallelTasks(row_tasks_ * column_tasks_, [&](int64_t task) {
    run({Boundary(rows_.size(), kRowUnit, row_tasks_, task / column_tasks_),
         Boundary(rows_.size(), kRowUnit, row_tasks_, task / column_tasks_ + 1),
         Boundary(columns_, panel_width_, column_tasks_, task % column_tasks_),
         Boundary(columns_, panel_width_, column_tasks_, task % column_tasks_ + 1)});
  });
}

void GemmPlan::RunTasks(const float* left, const PanelsOfRun& right, const Destination& out) const {
  ForEachPart([&](const Part& part) { RunPart(left, right, part, out.At(part.first_row, part.first_column)); });
}

void GemmPlan::RunPart(const float* left, const PanelsOfRun& right, const Part& part, const Destination& out) const {
  const int64_t count = part.end_row - part.first_row;
  const int64_t passes = CeilDiv(count, kMostTaskRows);
  const float* row_starts[kMostTaskRows];
  for (int64_t pass = 0, first = 0; pass < passes; ++pass) {
    const int64_t end = Boundary(count, kTileRows, passes, pass + 1);
    const std::span<const float*> rows(row_starts, end - first);
    FindRows(rows_, left, part.first_row + first, rows);
    MultiplyRows(rows, right, part, out.At(first, 0));
    first = end;
  }
}

void GemmPlan::MultiplyRows(std::span<const float* const> rows, const PanelsOfRun& right, const Part& part,
                            const Destination& out) const {
  const float* panels = right.data();
  const Scratch block_panels(panels == nullptr ? std::max(kBlockFloats, kBlockDepth * panel_width_) : 0);
  const int64_t all_floats = depth_ * PackedColumns(columns_);
  const bool has_few_rows = std::ssize(rows) < kTileRows;  // Then nothing is fetched ahead.
  for (int64_t i = 0, end = CeilDiv(part.end_column - part.first_column, block_columns_); i < end; ++i) {
    const int64_t column = part.first_column + (has_few_rows && right.is_reversed() ? end - 1 - i : i) * block_columns_;
    const int64_t count = std::min(block_columns_, part.end_column - column);
    const int64_t width = PackedColumns(count);
    for (const DepthBlock& block : blocks_) {
      TileJob job{rows,
                  block.segments,
                  block_panels.data(),
                  block.steps,
                  count,
                  out.At(0, column - part.first_column),
                  block.first_step > 0};
      if (&block != &blocks_.back()) job.out.epilogue = nullptr;
      if (panels == nullptr) {
        PackPanels(right.matrix().Block(block.first_step, block.steps, column, count), block_panels.data());
      } else {
        // Blocks are visited in the order in which they lie.
        const int64_t start = column * depth_ + block.first_step * width;
        const int64_t floats = block.steps * width;
        job.panels = panels + start;
        job.next = job.panels + floats;
        job.next_floats = has_few_rows ? 0 : std::min(floats, all_floats - start - floats);
      }
      MultiplyTiles(job);
    }
  }
}

}  // namespace tensorctl::cpu
