// Shape inference over a whole flow. validate and the executor both use it.
#pragma once

#include <span>

#include "lib/analysis/flow.h"
#include "lib/ops/core/environment.h"

namespace tensorctl {

// Fills in every node's outputs, given what is known of the inputs, which are in the order of
// flow.inputs. Small tensors that depend on constants alone are computed. A node that fails is
// reported once and marked broken, and nodes after it see unknown shapes.
void PropagateShapes(Flow& flow, std::span<const TensorInfo> inputs, const Environment& environment,
                     Findings& findings);

// What the graph declares of each input.
std::vector<TensorInfo> DeclaredInputs(const Flow& flow);

}  // namespace tensorctl
