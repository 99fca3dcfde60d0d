// What a model does with the first axis of its inputs, found by inferring its shapes for made-up sizes.
#pragma once

#include <span>
#include <vector>

#include "lib/analysis/flow.h"

namespace tensorctl {

// The size that ProbeResults gives every other open axis of an input.
inline constexpr int64_t kProbedLength = 224;

// The shapes of the outputs, for one row (or as many as an input fixes), and many hits. An axis that comes out as more
// than that does not count rows, though it may happen to have one element. `shared` is by input, and null for those
// that items give.
std::vector<Shape> ProbeResults(Flow flow, std::span<const Tensor> shared);

// Whether its ops show that each row of each output depends on that row of the inputs alone, and the rows are small and
// of one shape. Such a model can take many rows at once without being asked to.
bool KeepsSmallRowsApart(Flow flow, std::span<const Tensor> shared);

}  // namespace tensorctl
