// What the ops of lib/ops/fused/composites.cc stand for. Flows are built from the pieces, so that each has one
// implementation and the fusion passes see them all; convert --repair writes them out.
#pragma once

#include <string>
#include <vector>

#include "lib/graph/attr.h"

namespace tensorctl {

struct Piece {
  std::string op;
  std::vector<size_t> operands;  // The composite's inputs are numbered first, and then the pieces.
  AttrMap attrs;                 // May hold some that the op does not have.
  Tensor value;                  // Only of a Const.
};

bool IsComposite(std::string_view op);

// The last one is the result. `attrs` has its defaults filled in.
std::vector<Piece> PiecesOf(std::string_view op, const AttrMap& attrs, size_t input_count);

}  // namespace tensorctl
