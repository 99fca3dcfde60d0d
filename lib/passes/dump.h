#pragma once

#include <string>

#include "lib/analysis/flow.h"

namespace tensorctl {

// For people, a line for each node. Nodes go by number, since those made from one node share its name.
//
//   %3 conv = @Conv(%0, %1) ^%2 -> float32 [1,8,8,4] {padding="SAME"} <epilogue: bias identity> from conv, add
std::string DumpFlow(const Flow& flow);

}  // namespace tensorctl
