#include "kernels/cpu/gemm.h"

#include <algorithm>

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/nonzeros.h"
#include "kernels/cpu/sparsity.h"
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

constexpr int64_t kSampledRows = 3;
// Weights that are not packed yet are read at least this many columns at a time, to use the lines that are fetched.
constexpr int64_t kLeastPackedColumns = 64;

// Whether a few rows from all over are less dense than `limit`, and leaving out their zeros would change nothing.
bool SkipsZeros(double limit, int64_t rows, FunctionRef<const float*(int64_t)> row_at,
                std::span<const Segment> segments, const PanelsOfRun& right) {
  if (limit <= 0) return false;
  const float* samples[kSampledRows];
  for (int64_t i = 0; i < kSampledRows; ++i) samples[i] = row_at(rows * (2 * i + 1) / (2 * kSampledRows + 1));
  return DensityOf(samples, segments) < limit && right.CanSkipZeros();
}

double CostInFlops(int64_t rows, int64_t depth, int64_t columns) {
  return 2.0 * static_cast<double>(std::max(rows, kLeastCostRows)) * static_cast<double>(depth * columns);
}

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
    : rows_(rows),
      segments_(segments.begin(), segments.end()),
      columns_(columns),
      panel_width_(PanelShapeOfTarget().width) {
  CutDepth(segments);
  CutTasks(threads);
  CutSparseTasks(threads);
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
  const double flops = CostInFlops(rows, depth_, columns_);
  // With few rows the time goes into reading weights, and one share each lets a thread keep its own in its cache.
  const int64_t tasks_per_thread = threads == 1 || rows < kTileRows ? 1 : 8;
  const auto wanted =
      static_cast<int64_t>(std::clamp(flops / kLeastTaskFlops, 1.0, static_cast<double>(tasks_per_thread * threads)));
  const int64_t panels = std::max<int64_t>(CeilDiv(columns_, panel_width_), 1);
  const int64_t tiles = std::max<int64_t>(CeilDiv(rows, kTileRows), 1);
  is_parallel_ = wanted > 1;
  tasks_.down = std::max<int64_t>(CeilDiv(rows, kMostTaskRows), 1);
  if (columns_ > rows) {
    tasks_.across = std::min(panels, CeilDiv(wanted, tasks_.down));
    if (tasks_.across < 2 * threads)
      tasks_.down = std::clamp(std::min<int64_t>(wanted / tasks_.across, threads), tasks_.down, tiles);
  } else {
    tasks_.down = std::clamp(wanted, tasks_.down, tiles);
    if (tasks_.down < threads) tasks_.across = std::min(panels, CeilDiv(wanted, tasks_.down));
  }
  // An odd task out would leave the other threads idle.
  int64_t& cut = tasks_.across > tasks_.down ? tasks_.across : tasks_.down;
  if (is_parallel_ && cut > threads && CeilDiv(cut, threads) * threads <= (&cut == &tasks_.down ? tiles : panels)) {
    cut = CeilDiv(cut, threads) * threads;
  }
}

// A task needs whole groups of panels, and enough rows to repay bringing each into the first-level cache.
void GemmPlan::CutSparseTasks(int threads) {
  const int64_t rows = rows_.size();
  const int64_t groups = std::max<int64_t>(CeilDiv(columns_ / panel_width_, NonzeroShapeOfTarget().panels), 1);
  const int64_t wanted = tasks_.down * tasks_.across;
  auto& [down, across] = sparse_tasks_;
  down = std::max<int64_t>(CeilDiv(rows, kMostTaskRows), 1);
  if (columns_ > rows) across = std::min(groups, CeilDiv(wanted, down));
  down = std::max(down, std::min(wanted / across, rows / (4 * kTileRows)));
  if (down * across < threads) across = std::min(groups, CeilDiv(threads, down));
  while (down * across % threads != 0 && down * across < 4 * threads && rows / (down + 1) >= kTileRows) ++down;
}

GemmPlan::Tasks GemmPlan::TasksFor(const float* left, const PanelsOfRun& right) const {
  if (!is_parallel_) return {};
  const double limit = BreakEvenDensity(rows_.size() / sparse_tasks_.down, segments_, columns_ / sparse_tasks_.across);
  const auto row_at = [&](int64_t index) {
    const float* row = nullptr;
    FindRows(rows_, left, index, {&row, 1});
    return row;
  };
  return SkipsZeros(limit, rows_.size(), row_at, segments_, right) ? sparse_tasks_ : tasks_;
}

GemmPlan::Part GemmPlan::PartOf(Tasks tasks, int64_t task) const {
  return {Boundary(rows_.size(), kRowUnit, tasks.down, task / tasks.across),
          Boundary(rows_.size(), kRowUnit, tasks.down, task / tasks.across + 1),
          Boundary(columns_, panel_width_, tasks.across, task % tasks.across),
          Boundary(columns_, panel_width_, tasks.across, task % tasks.across + 1)};
}

GemmPlan GemmPlan::OfMadeRows(int64_t rows, int64_t depth, int64_t columns) {
  const Segment whole{0, depth};
  GemmPlan plan(RowLayout::Strided(rows, depth), {&whole, 1}, columns, ThreadCount());
  if (plan.is_parallel_ && plan.tasks_.across > 1 && rows >= 2 * kTileRows * ThreadCount()) {
    plan.tasks_.down =
        CeilDiv(std::min(plan.tasks_.down * plan.tasks_.across, rows / (4 * kTileRows) + 1), ThreadCount()) *
        ThreadCount();
    plan.tasks_.across = 1;
  }
  return plan;
}

void GemmPlan::Run(const float* left, const Weights& right, const Destination& out) const {
  RunTasks(left, {&right, tasks_.down > kMostRepacks}, out);
}

void GemmPlan::Run(const float* left, const MatrixView& right, const Destination& out) const {
  RunTasks(left, {right, tasks_.down > kMostRepacks}, out);
}

void GemmPlan::Run(RowMaker make_left, const Weights& right, const Destination& out) const {
  const int64_t most_rows = std::clamp<int64_t>(kBlockFloats / depth_, 4 * kTileRows, kMostTaskRows - kTileRows);
  const PanelsOfRun panels(&right, std::max(tasks_.down, CeilDiv(rows_.size(), most_rows)) > kMostRepacks);
  ForEachPart(tasks_, [&](const Part& part) {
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

void GemmPlan::RunTogether(const float* left, std::span<const Sibling> siblings) {
  std::optional<PanelsOfRun> panels[kMostSiblings];
  Tasks tasks[kMostSiblings];
  int64_t count = 0;
  double flops = 0;
  for (size_t i = 0; i < siblings.size(); ++i) {
    const GemmPlan& plan = *siblings[i].plan;
    tasks[i] = plan.TasksFor(left, panels[i].emplace(siblings[i].right, plan.tasks_.down > kMostRepacks));
    count += tasks[i].down * tasks[i].across;
    flops += CostInFlops(plan.rows_.size(), plan.depth_, plan.columns_);
  }
  const auto run = [&](int64_t task) {
    size_t i = 0;
    for (; task >= tasks[i].down * tasks[i].across; ++i) task -= tasks[i].down * tasks[i].across;
    const Part part = siblings[i].plan->PartOf(tasks[i], task);
    siblings[i].plan->RunPart(left, *panels[i], part, siblings[i].out.At(part.first_row, part.first_column));
  };
  if (flops >= 2 * kLeastTaskFlops) return ParallelTasks(count, run);
  for (int64_t task = 0; task < count; ++task) run(task);
}

void GemmPlan::ForEachPart(Tasks tasks, FunctionRef<void(const Part&)> run) const {
  if (!is_parallel_) return run({0, rows_.size(), 0, columns_});
  ParallelTasks(tasks.down * tasks.across, [&](int64_t task) { run(PartOf(tasks, task)); });
}

void GemmPlan::RunTasks(const float* left, const PanelsOfRun& right, const Destination& out) const {
  ForEachPart(TasksFor(left, right),
              [&](const Part& part) { RunPart(left, right, part, out.At(part.first_row, part.first_column)); });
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
  const int64_t columns = part.end_column - part.first_column;
  const double limit = BreakEvenDensity(std::ssize(rows), segments_, columns);
  const bool is_sparse = SkipsZeros(
      limit, std::ssize(rows), [&](int64_t index) { return rows[index]; }, segments_, right);
  const int64_t sparse = is_sparse ? columns / panel_width_ * panel_width_ : 0;
  const int64_t middle = part.first_column + sparse;
  if (sparse > 0) MultiplySparseRows(rows, right.data(), {0, 0, part.first_column, middle}, out);
  if (sparse < columns) MultiplyDenseRows(rows, right, {0, 0, middle, part.end_column}, out.At(0, sparse));
}

void GemmPlan::MultiplySparseRows(std::span<const float* const> rows, const float* panels, const Part& part,
                                  const Destination& out) const {
  const int64_t count = (part.end_column - part.first_column) / panel_width_;
  const NonzeroShape shape = NonzeroShapeOfTarget();
  const int64_t groups = CeilDiv(count, shape.panels);
  const int64_t stride = depth_ * panel_width_;
  const Scratch room(std::ssize(rows) * CeilDiv(count, groups) * panel_width_);
  panels += part.first_column * depth_;
  for (const DepthBlock& block : blocks_) {
    const Scratch mask_room(2 * std::ssize(rows) * CountStretches(block.segments, shape.steps));
    auto* const masks = reinterpret_cast<uint64_t*>(mask_room.data());
    FindNonzeros(rows, block.segments, masks);
    const float* const start = panels + block.first_step * panel_width_;
    const Destination to = &block == &blocks_.back() ? out : Destination{out.data, out.row_stride};
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t first = count * group / groups;
      const int64_t end = count * (group + 1) / groups;
      MultiplyNonzeros({rows, block.segments, masks, start + first * stride, stride, end - first,
                        to.At(0, first * panel_width_), block.first_step > 0,
                        start + (end < count ? end * stride : block.steps * panel_width_), room.data()});
    }
  }
}

void GemmPlan::MultiplyDenseRows(std::span<const float* const> rows, const PanelsOfRun& right, const Part& part,
                                 const Destination& out) const {
  const float* panels = right.data();
  const int64_t block_columns = panels != nullptr ? block_columns_ : std::max(block_columns_, kLeastPackedColumns);
  const Scratch block_panels(panels == nullptr ? block_columns * blocks_[0].steps : 0);
  const int64_t all_floats = depth_ * PackedColumns(columns_);
  const bool has_few_rows = std::ssize(rows) < kTileRows;  // Then nothing is fetched ahead.
  for (int64_t i = 0, end = CeilDiv(part.end_column - part.first_column, block_columns); i < end; ++i) {
    const int64_t column = part.first_column + (has_few_rows && right.is_reversed() ? end - 1 - i : i) * block_columns;
    const int64_t count = std::min(block_columns, part.end_column - column);
    const int64_t width = PackedColumns(count);
    for (const DepthBlock& block : blocks_) {
      TileJob job{rows,
                  block.segments,
                  block_panels.data(),
                  block.steps,
                  count,
                  out.At(0, column - part.first_column),
                  block.first_step > 0};
      if (&block != &blocks_.back()) job.out = {job.out.data, job.out.row_stride};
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
