// Seeing through the ops that only rearrange elements, and making them.
#pragma once

#include <optional>
#include <vector>

#include "kernels/common/strided_view.h"
#include "lib/passes/editor.h"

namespace tensorctl {

// Whether the node only gives a tensor of known shape another, with nothing left to check in a run.
bool IsFixedView(const Editor& editor, int index);

// The port itself if it has that shape already.
Port Reshaped(Editor& editor, int beside, Port port, const Shape& shape);
Operation ReshapeOf(Editor& editor, int beside, Port port, const Shape& shape);

// Where a tensor's elements lie in an earlier one.
struct Placement {
  Port source;
  StridedView view;
};

// In the input of the view, transpose, slice or broadcast that makes it.
std::optional<Placement> PlacementInInput(const Editor& editor, Port port);
// In each tensor from which a chain of those makes it: the earliest first, and itself last. It must not be empty.
std::vector<Placement> PlacementsOf(const Editor& editor, Port port);
// Where the input of a view or transpose lies in its result.
std::optional<StridedView> PlacementInResult(const Editor& editor, int index);

}  // namespace tensorctl
