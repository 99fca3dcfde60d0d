#pragma once

#include "lib/ops/core/op_def.h"

namespace tensorctl {

// Whether such a node becomes an "@Elementwise" one: for float32, at least with some inputs.
bool BecomesFloatProgram(const OpDef& op);

}  // namespace tensorctl
