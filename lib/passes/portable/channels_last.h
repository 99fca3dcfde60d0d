#pragma once

#include "lib/ops/core/op_def.h"

namespace tensorctl {

// Whether the pass channels-last would rewrite such a node.
bool NeedsChannelsLast(const OpDef& op, const AttrMap& attrs);

}  // namespace tensorctl
