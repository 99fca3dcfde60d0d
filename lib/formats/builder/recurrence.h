// A recurrent layer as one While over a list of the time steps. It is spelt as Keras's exports spell it, which the
// passes for loops know.
#pragma once

#include <span>

#include "lib/formats/builder/expression.h"

namespace tensorctl {

// A masked step keeps the states, and repeats the previous output or gives zeros.
struct Recurrence {
  Expr sequence;  // With time first, as the mask has it too.
  Expr mask;
  Exprs states;
  bool returns_sequences = false;
  bool zeroes_masked_outputs = false;
};

// Replaces the states, and returns the output. It is called once.
using RecurrentStep = FunctionRef<Expr(const Expr& input, std::span<Expr> states)>;

// Returns the outputs with time first, or the last one, and then the states. `no_output` stands before the first.
Exprs Recur(const Recurrence& recurrence, const Expr& no_output, RecurrentStep step);

}  // namespace tensorctl
