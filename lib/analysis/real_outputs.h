// What a graph with no signature is for.
#pragma once

#include <string>
#include <vector>

#include "lib/analysis/node_index.h"

namespace tensorctl {

// Whether the node saves, restores, initializes, summarizes or trains.
bool IsHousekeeping(const Node& node);

// The tensors, as "node:k", that nothing uses but housekeeping.
std::vector<std::string> RealOutputs(const Graph& graph, const NodeIndex& index);

}  // namespace tensorctl
