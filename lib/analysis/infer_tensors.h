// Asks a graph about a few tensors, with no flow to keep.
#pragma once

#include <string>
#include <vector>

#include "lib/graph/graph.h"
#include "lib/ops/core/tensor_info.h"

namespace tensorctl {

// What is known of each tensor, as "node:k", without running anything.
std::vector<TensorInfo> InferTensors(const Graph& graph, const std::vector<std::string>& tensors);

}  // namespace tensorctl
