#include "lib/ops/registry.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace tensorctl {

#define TENSORCTL_OP_TABLE(Table) std::span<const OpDef> Table();
#include "lib/ops/tables.inc"
#undef TENSORCTL_OP_TABLE

namespace {

// Every command builds this, so it is one array with open addressing, and no node is allocated for each op.
class OpsByName {
 public:
  OpsByName() {
#define TENSORCTL_OP_TABLE(Table) Add(Table());
#include "lib/ops/tables.inc"
#undef TENSORCTL_OP_TABLE
  }

  // The op's slot, or else the empty one where it would be.
  size_t SlotOf(std::string_view name) const {
    size_t slot = std::hash<std::string_view>()(name) % slots.size();
    while (slots[slot] != nullptr && slots[slot]->name != name) slot = (slot + 1) % slots.size();
    return slot;
  }

  std::array<const OpDef*, 4096> slots{};

 private:
  void Add(std::span<const OpDef> table) {
    count_ += table.size();
    if (2 * count_ > slots.size()) Fail(ErrorKind::kInternal, "the op table needs more slots");
    for (const OpDef& op : table) {
      if (std::exchange(slots[SlotOf(op.name)], &op) != nullptr)
        Fail(ErrorKind::kInternal, "the op table has {} twice", op.name);
    }
  }

  size_t count_ = 0;
};

const OpsByName& Ops() {
  static const OpsByName ops;
  return ops;
}

}  // namespace

const OpDef* FindOp(std::string_view name) { return Ops().slots[Ops().SlotOf(name)]; }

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
  std::ranges::remove_copy(Ops().slots, std::back_inserter(all), nullptr);
  std::ranges::sort(all, {}, &OpDef::name);
  return all;
}

}  // namespace tensorctl
