// Which of a flow's values are its weights, and which nodes apply them.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/analysis/flow.h"

namespace tensorctl {

// Elements of variables, and of constants that are not scalars, indices, scales or zero points. A loop or a branch has
// its bodies'.
std::vector<int64_t> ParametersByNode(const Flow& flow);

// By node, whether it is computed from an input or a placeholder.
std::vector<bool> DependsOnInputs(const Flow& flow);

// By node. A weight counts towards the first of the `users` that it reaches.
std::vector<int64_t> ParametersByUser(const Flow& flow, const std::vector<bool>& users);

}  // namespace tensorctl
