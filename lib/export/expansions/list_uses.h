// What becomes of a list, through the loops and branches that it is handed to.
#pragma once

#include <optional>

#include "lib/export/node_view.h"

namespace tensorctl::exporter {

struct ListUses {
  std::optional<Shape> written;  // What all written items have in common. Nothing if none is.
  int writers = 0;
  bool is_written_by_steps = true;  // Only at the index of a loop's counter.
  bool grows = false;
  bool has_items_read = false;
  bool is_measured = false;  // Stacked, or asked for its length.
  bool is_concatenated = false;
};

// Of the list that a node makes. Any other use than these is unsupported.
ListUses FollowList(const NodeView& maker);

}  // namespace tensorctl::exporter
