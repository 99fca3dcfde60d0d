// Nodes that would suit a GPU, but whose shapes depend on data. They are planned, as a flow of their
// own, once a run has their inputs.
#pragma once

#include "lib/runtime/plan.h"

namespace tensorctl {

std::shared_ptr<const Offload> MakeDeferred(Flow flow, const PlanSettings& settings);

}  // namespace tensorctl
