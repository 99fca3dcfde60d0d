#include "lib/export/target.h"

#include <algorithm>

namespace tensorctl::exporter {

const LoweringRow* Target::RowFor(const FlowNode& node) const {
  for (const std::span<const LoweringRow> table : tables()) {
    const auto row = std::ranges::find_if(table, [&](const LoweringRow& r) { return node.Is(OpHandle{r.op}); });
    if (row != table.end()) return &*row;
  }
  return nullptr;
}

bool Target::Takes(const NodeView& view) const {
  const LoweringRow* row = RowFor(view.node());
  return row != nullptr && (row->takes == nullptr || row->takes(view, *this));
}

}  // namespace tensorctl::exporter
