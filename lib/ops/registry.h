// The op table.
#pragma once

#include <string_view>
#include <vector>

#include "lib/ops/core/op_def.h"

namespace tensorctl {

// Null for an op that we do not have.
const OpDef* FindOp(std::string_view name);

// In order of name. Those that start with "@" are our own, which no file can name.
std::vector<const OpDef*> AllOps();

}  // namespace tensorctl
