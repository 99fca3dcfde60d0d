// Changes a graph in ways that mostly leave it well-formed, so that the change reaches inference and kernels.
#pragma once

#include <cstdint>

#include "lib/graph/graph.h"

namespace tensorctl {

// One to three changes to its attributes, shapes, constants, dtypes, ops or edges, or to those of one of its functions.
// The seed decides which.
void MutateGraph(Graph& graph, uint32_t seed);

}  // namespace tensorctl
