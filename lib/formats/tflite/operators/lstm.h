// One direction of an LSTM. Its gates are in the file's order: input, forget, candidate and output.
#pragma once

#include <functional>
#include <span>

#include "lib/formats/tflite/operator_call.h"

namespace tensorctl::tflite {

// The positions of its tensors among the operator's inputs. Where the input gate is absent, it is 1 less the forget
// gate.
struct LstmInputs {
  int forward;    // Four matrices, for the input.
  int output;     // Its state, before that of the cell.
  int norms = 0;  // Four layer norms' scales, or 0.

  int recurrent() const { return forward + 4; }  // Four matrices, for the output before.
  int peepholes() const { return forward + 8; }  // Three vectors: the candidate has none.
  int biases() const { return forward + 11; }
  int projection() const { return forward + 15; }  // A matrix, and then its bias.
  int cell() const { return output + 1; }
};

struct LstmOptions {
  schema::Activation activation;
  float cell_clip;
  float projection_clip;
};

// It takes an input and the two states, replaces them, and returns the output. All are as the file stores them.
using LstmStep = std::function<Expr(Expr, std::span<Expr>)>;

LstmStep FloatLstmStep(const OperatorCall& call, const LstmInputs& at, const LstmOptions& options);
// LiteRT's own arithmetic for int8 inputs and an int16 cell. Null if it has peepholes or layer norms, or other dtypes.
LstmStep IntegerLstmStep(const OperatorCall& call, const LstmInputs& at, const LstmOptions& options);

// The inputs from `first` on that are there, one after the other along their first axis.
Expr JoinedGates(const OperatorCall& call, int first, FunctionRef<Expr(int)> read);

}  // namespace tensorctl::tflite
