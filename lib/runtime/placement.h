// Offers each node to the session's GPU, and gathers those that it takes into as few groups as it can.
#pragma once

#include "lib/runtime/plan.h"

namespace tensorctl {

// Puts one node in the place of each group. Returns, by node of the changed flow, what runs a group; null for the rest.
std::vector<std::shared_ptr<const Offload>> PlaceOnGpu(Flow& flow, const PlanSettings& settings);

// Whether a node of this op can run on a GPU, as itself or as part of a fused op.
bool RunsOnGpu(const OpDef& op);

// Whether the node is the scope itself, or lies within it.
bool IsInScope(std::string_view node, std::string_view scope);

}  // namespace tensorctl
