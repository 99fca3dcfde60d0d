#include "lib/ops/registry.h"

#include <algorithm>
#include <span>
#include <unordered_map>

namespace tensorctl {

#define TENSORCTL_OP_TABLE(Table) std::span<const OpDef> Table();
#include "lib/ops/tables.inc"
#undef TENSORCTL_OP_TABLE

namespace {

using OpsByName = std::unordered_map<std::string_view, const OpDef*>;

void AddTable(std::span<const OpDef> table, OpsByName& ops) {
  for (const OpDef& op : table) {
    if (!ops.emplace(op.name, &op).second) Fail(ErrorKind::kInternal, "the op table has {} twice", op.name);
  }
}

const OpsByName& Ops() {
  static const OpsByName ops = [] {
    OpsByName all;
#define TENSORCTL_OP_TABLE(Table) AddTable(Table(), all);
#include "lib/ops/tables.inc"
#undef TENSORCTL_OP_TABLE
    return all;
  }();
  return ops;
}

}  // namespace

const OpDef* FindOp(std::string_view name) {
  const auto found = Ops().find(name);
  return found != Ops().end() ? found->second : nullptr;
}

const OpDef& RowOf(OpHandle handle) {
  const OpDef* op = FindOp(handle.name);
  if (op == nullptr) Fail(ErrorKind::kInternal, "the op table lacks {}", handle.name);
  return *op;
}

const OpDef* OpOf(const Node& node) {
  const OpDef* op = FindOp(node.op);
  return op != nullptr && !op->is_internal() ? op : nullptr;
}

std::vector<const OpDef*> AllOps() {
  std::vector<const OpDef*> all;
  for (const auto& [name, op] : Ops()) all.push_back(op);
  std::ranges::sort(all, {}, &OpDef::name);
  return all;
}

}  // namespace tensorctl
