// One step of a recurrent layer.
#pragma once

#include <functional>

#include "lib/formats/keras/layer_call.h"

namespace tensorctl::keras {

struct Cell {
  std::vector<Extents> state_shapes;  // Without the batch's axis. The first is also the output's, unless that is set.
  // Replaces the states with the next ones, and returns the output. It may add nodes to a loop's body.
  std::function<Expr(const Expr& input, std::span<Expr> states)> step;
  Extents output_shape;
};

// Takes the weights of the call, which must outlive the cell. `kind` is SimpleRNN, GRU or LSTM. `width` is that of the
// input, if it is known.
Cell MakeCell(LayerCall& call, std::string_view kind, int64_t width);
// For a sequence whose channels are last.
Cell MakeConvLstmCell(LayerCall& call, const Expr& sequence);

}  // namespace tensorctl::keras
