// A float32 GEMM, cut into blocks for the caches and tasks for the threads. The left operand is read
// where it lies: a row is some segments at fixed offsets from its start, which lets a convolution be a
// GEMM with no copy of its patches. The sums depend neither on the number of threads nor on whether zeros are skipped.
#pragma once

#include <array>
#include <vector>

#include "kernels/cpu/weights.h"

namespace tensorctl::cpu {

// Rows are numbered over four nested axes, the last fastest.
struct RowLayout {
  std::array<int64_t, 4> counts;
  std::array<int64_t, 4> strides;

  static RowLayout Strided(int64_t rows, int64_t stride) { return {{1, 1, 1, rows}, {0, 0, 0, stride}}; }
  int64_t size() const { return counts[0] * counts[1] * counts[2] * counts[3]; }
};

// Writes `count` rows of a left operand that is not stored, from row `first` on, one after the other.
using RowMaker = FunctionRef<void(int64_t first, int64_t count, float* rows)>;

class GemmPlan {
 public:
  // Columns start at a whole panel.
  struct Part {
    int64_t first_row;
    int64_t end_row;
    int64_t first_column;
    int64_t end_column;
  };

  // One of several GEMMs that have the same left operand.
  struct Sibling {
    const GemmPlan* plan;
    const Weights* right;
    Destination out;
  };
  static constexpr size_t kMostSiblings = 4;

  // `threads` is how many the tasks should keep busy; with 1, all runs on the caller's.
  GemmPlan(const RowLayout& rows, std::span<const Segment> segments, int64_t columns, int threads);

  // For a RowMaker. Each task makes its rows anew, so they are shared out rather than the columns.
  static GemmPlan OfMadeRows(int64_t rows, int64_t depth, int64_t columns);

  void Run(const float* left, const Weights& right, const Destination& out) const;
  void Run(const float* left, const MatrixView& right, const Destination& out) const;
  void Run(RowMaker make_left, const Weights& right, const Destination& out) const;
  static void RunTogether(const float* left, std::span<const Sibling> siblings);
  // On the calling thread. `out` is at the part's first result.
  void RunPart(const float* left, const PanelsOfRun& right, const Part& part, const Destination& out) const;

 private:
  // A stretch of the depth whose part of one panel stays in the cache.
  struct DepthBlock {
    int64_t first_step = 0;
    int64_t steps = 0;
    std::vector<Segment> segments;
  };

  struct Tasks {
    int64_t down = 1;
    int64_t across = 1;
  };

  void CutDepth(std::span<const Segment> segments);
  void CutTasks(int threads);
  void CutSparseTasks(int threads);
  Tasks TasksFor(const float* left, const PanelsOfRun& right) const;
  Part PartOf(Tasks tasks, int64_t task) const;
  void ForEachPart(Tasks tasks, FunctionRef<void(const Part&)> run) const;
  void RunTasks(const float* left, const PanelsOfRun& right, const Destination& out) const;
  void MultiplyRows(std::span<const float* const> rows, const PanelsOfRun& right, const Part& part,
                    const Destination& out) const;
  // Both take the columns of `part`. This one takes only whole panels.
  void MultiplySparseRows(std::span<const float* const> rows, const float* panels, const Part& part,
                          const Destination& out) const;
  void MultiplyDenseRows(std::span<const float* const> rows, const PanelsOfRun& right, const Part& part,
                         const Destination& out) const;

  RowLayout rows_;
  std::vector<Segment> segments_;
  int64_t columns_;
  int64_t depth_ = 0;
  std::vector<DepthBlock> blocks_;
  int64_t panel_width_;
  int64_t block_columns_ = 0;
  Tasks tasks_;
  Tasks sparse_tasks_;
  bool is_parallel_ = false;
};

}  // namespace tensorctl::cpu
