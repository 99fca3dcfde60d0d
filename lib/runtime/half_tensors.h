// Which float32 tensors a GPU stores as float16: what a product makes or reads, and the copies of that. All others keep
// float32's range, so a mask of -1e9 or a sum of squares does not overflow on its way to a softmax or a norm.
#pragma once

#include <set>

#include "lib/analysis/flow.h"

namespace tensorctl {

// `may_go` is by node: whether it might run on the GPU.
std::set<Port> FindHalfTensors(const Flow& flow, const std::vector<bool>& may_go);

}  // namespace tensorctl
