// The op table.
#pragma once

#include <string_view>
#include <vector>

#include "lib/graph/graph.h"
#include "lib/ops/core/op_def.h"

namespace tensorctl {

// Null for an op that we do not have.
const OpDef* FindOp(std::string_view name);

const OpDef& RowOf(OpHandle handle);

// Null also for an op of our own, which no file can name.
const OpDef* OpOf(const Node& node);

// Whether the node has one of these roles, or is one of these ops or an alias of one.
template <class... Kinds>
bool Is(const Node& node, Kinds... kinds) {
  const OpDef* op = OpOf(node);
  return op != nullptr && (op->Is(kinds) || ...);
}

// In order of name.
std::vector<const OpDef*> AllOps();

}  // namespace tensorctl
