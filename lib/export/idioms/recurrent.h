// Loops that are an LSTM, a GRU or a simple RNN. Each gate's argument is worked out as an affine function of the step's
// input and state, so it does not matter how the weights are joined or split.
#pragma once

#include <optional>
#include <vector>

#include "lib/export/idioms/loops.h"

namespace tensorctl::exporter {

struct RecurrentLayer {
  enum Kind : uint8_t { kSimple, kGru, kLstm };

  // Matrices have a row for each unit.
  struct Gate {
    Tensor input_weights;
    Tensor recurrent_weights;
    Tensor bias;
    Tensor recurrent_bias;
  };

  // What the loop gives for one of its variables.
  enum class Result : uint8_t { kOther, kHidden, kHiddenInList, kCell, kSequence };

  Kind kind = kSimple;
  // An LSTM's are input, forget, candidate and output; a GRU's are update, reset and candidate. Only the candidate has
  // another activation than the sigmoid.
  std::vector<Gate> gates;
  bool has_relu = false;        // In the place of tanh.
  bool has_hard_gates = false;  // In the place of the sigmoid, a clip to between 0 and 1.
  bool resets_after = false;    // A GRU's reset gate applies to the result of the candidate's matmul.
  CountedLoop count;
  Port sequence;    // Outside the loop, with time first.
  int hidden = -1;  // The variables of the state.
  int cell = -1;
  std::vector<Result> results;  // No output that is read is kOther.

  int64_t units() const { return gates[0].bias.size(); }
};

std::optional<RecurrentLayer> MatchRecurrentLayer(const NodeView& loop);

}  // namespace tensorctl::exporter
