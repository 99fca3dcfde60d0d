#pragma once

#include "lib/export/node_view.h"

namespace tensorctl::exporter {

// No other runtime draws TensorFlow's numbers from a seed. So a seeded op is unsupported, unless it only makes the mask
// of a dropout whose rate a run may set to 0.
inline void RequireFreeRandomNumbers(const NodeView& random) {
  if (random.out().dtype != DType::kFloat32) FailUnsupported("only random float32 can be written");
  if (random.attrs().Int("seed") == 0 && random.attrs().Int("seed2") == 0) return;
  std::optional<NodeView> reader = random.OnlyReader();
  while (reader && reader->Is(ops::kMul, ops::kAddV2)) reader = reader->OnlyReader();
  if (!reader || !reader->Is(ops::kFloor, ops::kGreaterEqual))
    FailUnsupported("it has a seed, and no other runtime draws the same numbers from it");
}

}  // namespace tensorctl::exporter
