// Layer norm, however it is spelt. What follows a mean is multiplied out as a polynomial in the input, its mean and the
// reciprocal of its deviation, until that has the form (x - mean) * r * scale + offset.
#pragma once

#include <optional>

#include "lib/export/node_view.h"

namespace tensorctl::exporter {

struct LayerNorm {
  NodeView last;  // Gives the result.
  Tensor scale;   // Both have the length of the last axis.
  Tensor offset;
  float epsilon;
};

// For the Mean of the input over its last axis.
std::optional<LayerNorm> MatchLayerNorm(const NodeView& mean);

}  // namespace tensorctl::exporter
