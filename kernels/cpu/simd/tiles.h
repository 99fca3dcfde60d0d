// The innermost loops of float32 GEMMs. The right operand is packed in panels: each holds
// PanelWidth() columns for every step of the depth, and the last is as many whole vectors as it needs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/epilogue.h"

namespace tensorctl::cpu {

// Row counts that are a multiple of this waste nothing.
inline constexpr int kTileRows = 12;

struct PanelShape {
  int64_t width;
  int64_t lanes;
};
PanelShape PanelShapeOfTarget();

// Fills one panel from `steps` rows of `columns` floats, which lie `stride` floats apart and may be unaligned.
void CopyToPanel(const std::byte* rows, int64_t stride, int64_t steps, int64_t columns, float* panel);

// The same from `columns` rows of `steps` floats.
void TransposeToPanel(const std::byte* rows, int64_t stride, int64_t steps, int64_t columns, float* panel);

// A stretch of the depth that is contiguous in the left operand, from each row's own start.
struct Segment {
  int64_t offset;
  int64_t length;
};

struct TileJob {
  std::span<const float* const> rows;
  std::span<const Segment> segments;
  const float* panels;
  int64_t depth;  // The segments' total length. With several panels, also that of a panel.
  int64_t columns;
  Destination out;          // Its epilogue, if any, is applied in full.
  bool accumulate = false;  // Starts from what `out` holds.
  // What the next job will read. It is fetched into the cache along the way.
  const float* next = nullptr;
  int64_t next_floats = 0;
};

void MultiplyTiles(const TileJob& job);

}  // namespace tensorctl::cpu
