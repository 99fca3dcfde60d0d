// Loops that count, and the lists that they fill one step at a time.
#pragma once

#include <optional>
#include <vector>

#include "lib/export/node_view.h"

namespace tensorctl::exporter {

// Its condition is only that counters are below bounds.
struct CountedLoop {
  // A number, or a tensor outside the loop.
  struct Bound {
    std::optional<int64_t> number;
    Port port;
  };

  std::vector<Bound> bounds;

  std::optional<int64_t> steps() const;  // If that is a number.
};

std::optional<CountedLoop> MatchCountedLoop(const NodeView& loop);

// Whether that variable starts at 0, and each step adds 1.
bool IsCounter(const NodeView& loop, int variable);

// If the variable is a new list to which step i only writes item i, and that is then only stacked: the item, in the
// loop's step.
std::optional<Port> ScannedItem(const NodeView& loop, int variable);

// The loop that fills the list that a TensorListReserve makes, if it is such a list.
std::optional<NodeView> ScanningLoopOf(const NodeView& reserve);

}  // namespace tensorctl::exporter
