// What the ops of the role kComposite stand for. Flows are built from the pieces, so that each has one
// implementation and the fusion passes see them all; convert --repair writes them out.
#pragma once

#include <vector>

#include "lib/ops/core/op_def.h"

namespace tensorctl {

struct Piece {
  OpHandle op;
  std::vector<size_t> operands;  // The composite's inputs are numbered first, and then the pieces.
  AttrMap attrs;                 // May hold some that the op does not have.
  Tensor value;                  // Only of a Const.
};

// The last one is the result. The node's attributes must be complete.
std::vector<Piece> PiecesOf(const OpNode& node, size_t input_count);

}  // namespace tensorctl
