// A tile of results stays in registers. Each step of the depth loads one row of a panel, and multiplies
// it by one float of each left row.
#include "kernels/cpu/simd/tiles.h"

#include <algorithm>

#include "kernels/cpu/simd/functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/tiles.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMostSums = 6 * kPanelVectors;
// With narrow panels, counting the steps is a noticeable part of each.
constexpr int kStepsAtOnce = kPanelVectors == 2 ? 4 : 1;

struct Tile {
  const float* const* rows;
  const float* panel;
  int64_t columns;
  Destination out;
  const float* prefetch;
  int64_t prefetch_step;
};

// With more than kPanelVectors, it spans several whole panels.
template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTile(const TileJob& job, const Tile& tile) {
  const auto count = [&](int v) { return v + 1 < kVectors ? kLanes : tile.columns - v * kLanes; };
  constexpr int kAcross = std::min(kVectors, kPanelVectors);
  const int64_t panel_floats = job.depth * kAcross * kLanes;
  const int64_t stride = tile.out.row_stride;
  Vector sums[kRows][kVectors];
  TENSORCTL_UNROLL for (int r = 0; r < kRows; ++r) {
    TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Splat(0);
  }
  TENSORCTL_UNROLL for (int r = 0; r < kRows; ++r) PrefetchResults(tile.out.At(r, 0), kVectors * kLanes);
  const float* panel = tile.panel;
  const float* prefetch = tile.prefetch;
  for (const Segment& segment : job.segments) {
    const float* rows[kRows];
    TENSORCTL_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = tile.rows[r];
#pragma GCC unroll kStepsAtOnce
    for (int64_t k = segment.offset, end = k + segment.length; k < end; ++k, panel += kAcross * kLanes) {
      // Taller tiles have no register left for it.
      if constexpr (kRows <= 6 && kVectors == kAcross) __builtin_prefetch(prefetch += tile.prefetch_step, 0, 2);
      Vector weights[kVectors];
      TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] =
          Load(panel + v / kAcross * panel_floats + v % kAcross * kLanes);
      TENSORCTL_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vector left = Splat(rows[r][k]);
        TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(left, weights[v], sums[r][v]);
      }
    }
  }
  float* const out = tile.out.data;
  if (job.accumulate) {
    TENSORCTL_UNROLL for (int r = 0; r < kRows; ++r) {
      TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
          hn::Add(sums[r][v], Load(out + r * stride + v * kLanes, count(v)));
    }
  }
  if (tile.out.epilogue == nullptr) {
    TENSORCTL_UNROLL for (int r = 0; r < kRows; ++r) {
      TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) Store(sums[r][v], out + r * stride + v * kLanes, count(v));
    }
    return;
  }
  TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Finisher finisher(tile.out, v * kLanes);
    TENSORCTL_UNROLL for (int r = 0; r < kRows; ++r) finisher.Write(sums[r][v], r * stride, count(v));
  }
}

// Does as many of the rows as suit one tile, and returns how many.
template <int kVectors>
int MultiplySomeRows(const TileJob& job, const Tile& tile, int64_t rows) {
  if constexpr (kTileRows * kVectors <= kMostSums) {
    if (rows >= kTileRows) return MultiplyTile<kTileRows, kVectors>(job, tile), kTileRows;
  }
  if (rows >= 6 && rows != 7 && rows != 8) return MultiplyTile<6, kVectors>(job, tile), 6;
  if (rows >= 4 && rows != 5) return MultiplyTile<4, kVectors>(job, tile), 4;
  if (rows >= 3) return MultiplyTile<3, kVectors>(job, tile), 3;
  if (rows == 2) return MultiplyTile<2, kVectors>(job, tile), 2;
  return MultiplyTile<1, kVectors>(job, tile), 1;
}

template <int kVectors = kPanelVectors>
int MultiplyPanel(const TileJob& job, const Tile& tile, int64_t rows) {
  if constexpr (kVectors > 1) {
    if (tile.columns <= (kVectors - 1) * kLanes) return MultiplyPanel<kVectors - 1>(job, tile, rows);
  }
  return MultiplySomeRows<kVectors>(job, tile, rows);
}

// So few rows of one panel would leave each sum waiting for its last step. Returns how many columns it has done.
template <int kRows>
int64_t MultiplyFewRows(const TileJob& job) {
  constexpr int kVectors = kRows == 1 ? 8 : 4;
  int64_t column = 0;
  for (; kVectors > kPanelVectors && column + kVectors * kLanes <= job.columns; column += kVectors * kLanes) {
    MultiplyTile<kRows, kVectors>(job, {job.rows.data(), job.panels + column * job.depth, kVectors * kLanes,
                                        job.out.At(0, column), job.panels, 0});
  }
  return column;
}

#if HWY_TARGET != HWY_SCALAR
// Four floats from every fourth row, side by side.
template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadQuads(Tag tag, const std::byte* const* rows, int64_t offset) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    hn::Vec<Tag> quad;
    std::memcpy(static_cast<void*>(&quad), *rows + offset, sizeof(quad));
    return quad;
  } else {
    constexpr hn::Half<Tag> kHalf;
    return hn::Combine(tag, LoadQuads(kHalf, rows + hn::MaxLanes(kHalf), offset), LoadQuads(kHalf, rows, offset));
  }
}

// Four steps of a vector's worth of columns. Shuffles are cheap only within groups of four lanes.
HWY_INLINE void TransposeQuads(const std::byte* const* rows, int64_t offset, float* to, int64_t width) {
  const Floats tag;
  Vector quads[4];
  TENSORCTL_UNROLL for (int i = 0; i < 4; ++i) quads[i] = LoadQuads(tag, rows + i, offset);
  const Vector low[] = {hn::InterleaveLower(tag, quads[0], quads[2]), hn::InterleaveLower(tag, quads[1], quads[3])};
  const Vector high[] = {hn::InterleaveUpper(tag, quads[0], quads[2]), hn::InterleaveUpper(tag, quads[1], quads[3])};
  Store(hn::InterleaveLower(tag, low[0], low[1]), to);
  Store(hn::InterleaveUpper(tag, low[0], low[1]), to + width);
  Store(hn::InterleaveLower(tag, high[0], high[1]), to + 2 * width);
  Store(hn::InterleaveUpper(tag, high[0], high[1]), to + 3 * width);
}
#endif

}  // namespace

// Lanes past the last column repeat it.
void RunTranspose(const std::byte* rows, int64_t stride, int64_t steps, int64_t columns, float* panel) {
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  for (int64_t column = 0; column < columns; column += kLanes) {
    const std::byte* starts[kLanes];
    for (int i = 0; i < kLanes; ++i) starts[i] = rows + std::min(column + i, columns - 1) * stride * sizeof(float);
    int64_t step = 0;
#if HWY_TARGET != HWY_SCALAR
    for (; step + 4 <= steps; step += 4) TransposeQuads(starts, step * 4, panel + step * width + column, width);
#endif
    for (; step < steps; ++step) {
      for (int i = 0; i < kLanes; ++i)
        std::memcpy(panel + step * width + column + i, starts[i] + step * 4, sizeof(float));
    }
  }
}

PanelShape GetPanelShape() { return {kPanelVectors * kLanes, kLanes}; }

void RunCopy(const std::byte* rows, int64_t stride, int64_t steps, int64_t columns, float* panel) {
  // Each row is on another page, where the processor does not look ahead by itself.
  constexpr int64_t kStepsAhead = 8;
  for (int64_t step = 0; step < steps; ++step) {
    const std::byte* row = rows + step * stride * sizeof(float);
    for (int64_t column = 0; column < columns; column += kLanes, panel += kLanes) {
      __builtin_prefetch(row + (kStepsAhead * stride + column + kLanes - 1) * sizeof(float), 0, 2);
      Store(LoadUnaligned(row + column * sizeof(float), columns - column), panel);
    }
    __builtin_prefetch(row + kStepsAhead * stride * sizeof(float), 0, 2);
  }
}

void RunTiles(const TileJob& job) {
  constexpr int64_t kWidth = kPanelVectors * kLanes;
  const auto row_count = static_cast<int64_t>(job.rows.size());
  const int64_t done = row_count == 1 ? MultiplyFewRows<1>(job) : row_count == 2 ? MultiplyFewRows<2>(job) : 0;
  int64_t prefetched = 0;
  for (int64_t first = 0, end = 0; first < row_count; first = end) {
    // A short remainder joins the last group, so that it is not left to a tile of one row.
    end = row_count - first < kTileRows + 3 ? row_count : first + kTileRows;
    for (int64_t column = done; column < job.columns; column += kWidth) {
      for (int64_t row = first; row < end;) {
        const bool prefetches = prefetched < job.next_floats;
        const Tile tile{&job.rows[row],
                        job.panels + column * job.depth,
                        std::min(kWidth, job.columns - column),
                        job.out.At(row, column),
                        prefetches ? job.next + prefetched : job.panels,
                        prefetches ? kLineFloats : 0};
        prefetched += job.depth * kLineFloats;
        row += MultiplyPanel(job, tile, end - row);
      }
    }
    if (job.out.epilogue != nullptr) Activate(job.out.At(first, 0), end - first, job.columns);
  }
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

PanelShape PanelShapeOfTarget() { return TENSORCTL_DISPATCH(GetPanelShape)(); }
void CopyToPanel(const std::byte* rows, int64_t stride, int64_t steps, int64_t columns, float* panel) {
  TENSORCTL_DISPATCH(RunCopy)(rows, stride, steps, columns, panel);
}
void TransposeToPanel(const std::byte* rows, int64_t stride, int64_t steps, int64_t columns, float* panel) {
  TENSORCTL_DISPATCH(RunTranspose)(rows, stride, steps, columns, panel);
}
void MultiplyTiles(const TileJob& job) { TENSORCTL_DISPATCH(RunTiles)(job); }

}  // namespace tensorctl::cpu
#endif
