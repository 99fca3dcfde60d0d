#pragma once

#include "lib/ops/core/op_def.h"

namespace tensorctl {

// The form of a lookup op that TensorFlow takes for such a table. The first generation has ops of its own.
const OpDef& TableOpFor(const OpDef& table, OpHandle op);

}  // namespace tensorctl
