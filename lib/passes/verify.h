// Checks what every pass must leave true. A fault is an internal error.
#pragma once

#include <span>
#include <vector>

#include "lib/passes/editor.h"

namespace tensorctl {

std::vector<TensorInfo> ResultsOf(const Flow& flow);

// That the editor's uses are those of the flow's edges.
void VerifyUses(Editor& editor);

// That the flow is in order, that each node fits its op's signature, that inference agrees with the shapes that it
// has, and that its results fit those from before the pass.
void VerifyFlow(Flow& flow, std::span<const TensorInfo> results, const Environment& environment);

}  // namespace tensorctl
