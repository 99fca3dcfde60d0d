// What a model does with the first axis of its inputs, found by inferring its shapes for made-up sizes.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/analysis/flow.h"

namespace tensorctl {

// A run of one row, or as many as an input fixes, with many hits.
struct ProbedRun {
  // A first axis that comes out as more than those rows does not count rows, though it may happen to have one element.
  std::vector<Shape> outputs;
  bool draws_random_numbers = false;
};

// `shared` is by input, and null for those that items give.
ProbedRun ProbeRun(Flow flow, std::span<const Tensor> shared);

// By output, whether its second axis is as long as the inputs' sequences. Nothing if padding could show in a result in
// any other way, and so could not be cut off again.
std::optional<std::vector<bool>> OutputsWithLength(const Flow& flow, std::span<const Tensor> shared);

// Whether its ops show that each row of each output depends on that row of the inputs alone, and the rows are small and
// of one shape. Such a model can take many rows at once without being asked to.
bool KeepsSmallRowsApart(Flow flow, std::span<const Tensor> shared);

}  // namespace tensorctl
