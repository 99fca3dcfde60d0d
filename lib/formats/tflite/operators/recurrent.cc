// Recurrent operators. Their states are inputs, which they overwrite.
#include "lib/formats/builder/recurrence.h"
#include "lib/formats/tflite/operators/lstm.h"

namespace tensorctl::tflite {
namespace {

struct Direction {
  bool is_time_major;
  bool is_backward = false;
};

// A state may be stored with its batch and its units as one axis.
Exprs StatesOf(const OperatorCall& call, int first, int count, const Extent& batch) {
  Exprs states;
  for (int i = first; i < first + count; ++i) {
    const Expr state = call.Input(i);
    states.push_back(state.shape().rank() == 2 ? state : Reshape(state, {batch, -1}));
  }
  return states;
}

void KeepStates(const OperatorCall& call, int first, std::span<const Expr> states) {
  for (int i = 0; i < std::ssize(states); ++i) {
    const Ints shape = IntsOf(call.InputTensor(first + i).shape());
    call.SetState(first + i, shape.size() == 2 ? states[i] : Reshape(states[i], {shape.begin(), shape.end()}));
  }
}

Expr RunOnce(const OperatorCall& call, int first_state, int state_count, const LstmStep& step) {
  const Expr x = WithRank(call.Input(0), 2);
  Exprs states = StatesOf(call, first_state, state_count, ExtentOf(x, 0));
  Expr output = step(x, states);
  KeepStates(call, first_state, states);
  return output;
}

Expr RunOverTime(const OperatorCall& call, int first_state, int state_count, Direction direction,
                 const LstmStep& step) {
  const Expr x = WithRank(call.Input(0), 3);
  const Expr steps = direction.is_time_major ? x : MoveAxis(x, 1, 0);
  const Recurrence recurrence{.sequence = direction.is_backward ? Reverse(steps, {0}) : steps,
                              .states = StatesOf(call, first_state, state_count, ExtentOf(steps, 1)),
                              .returns_sequences = true};
  const Exprs results = Recur(recurrence, recurrence.states[0], step);
  KeepStates(call, first_state, std::span(results).subspan(1));
  const Expr outputs = direction.is_backward ? Reverse(results[0], {0}) : results[0];
  return direction.is_time_major ? outputs : MoveAxis(outputs, 0, 1);
}

Exprs BothDirections(bool are_merged, const Exprs& outputs) { return are_merged ? Exprs{Concat(outputs, 2)} : outputs; }

void RefuseSecondInput(const OperatorCall& call, int position) {
  if (call.Has(position) && call.Input(position).shape().size() != 0)
    FailUnsupported("an auxiliary input is not supported");
}

template <class Options>
LstmStep LstmStepOf(const OperatorCall& call, const LstmInputs& at) {
  const auto& stored = call.options<Options>();
  const LstmOptions options{stored.activation(), stored.cell_clip(), stored.projection_clip()};
  LstmStep exact = IntegerLstmStep(call, at, options);
  return exact ? exact : FloatLstmStep(call, at, options);
}

constexpr LstmInputs kOneDirection{.forward = 1, .output = 18, .norms = 20};

// TensorFlow's BasicLSTMCell, whose states are ordinary inputs and outputs. The last two results are its workspace.
Exprs LowerBasicLstm(OperatorCall& call) {
  const Expr joined = Concat({call.Real(0), call.Real(1)}, -1);
  const Expr bias = call.InputQuantization(3) ? Dequantized(call.Input(3), call.InputQuantization(3)) : call.Input(3);
  const Expr sums = MatMulLast(joined, Transpose(call.Real(2), {1, 0})) + bias;
  const Exprs gates = Split(sums, 4, -1);
  const Expr cell =
      Apply("Sigmoid", {gates[0]}) * Apply("Tanh", {gates[1]}) + Apply("Sigmoid", {gates[2]}) * call.Real(4);
  return {Apply("Sigmoid", {gates[3]}) * Apply("Tanh", {cell}), cell, joined, sums};
}

Exprs LowerLstm(OperatorCall& call) {
  if (call.options<schema::LSTMOptions>().is_basic()) return LowerBasicLstm(call);
  return {RunOnce(call, kOneDirection.output, 2, LstmStepOf<schema::LSTMOptions>(call, kOneDirection))};
}

Exprs LowerSequenceLstm(OperatorCall& call) {
  using Options = schema::UnidirectionalSequenceLSTMOptions;
  if (call.options<Options>().is_diagonal()) FailUnsupported("diagonal recurrent weights are not supported");
  return {RunOverTime(call, kOneDirection.output, 2, {call.options<Options>().is_time_major()},
                      LstmStepOf<Options>(call, kOneDirection))};
}

Exprs LowerBidirectionalLstm(OperatorCall& call) {
  using Options = schema::BidirectionalSequenceLSTMOptions;
  RefuseSecondInput(call, 39);
  Exprs outputs;
  for (const LstmInputs& at : {LstmInputs{1, 35}, LstmInputs{18, 37}})
    outputs.push_back(RunOverTime(call, at.output, 2, {call.options<Options>().is_time_major(), !outputs.empty()},
                                  LstmStepOf<Options>(call, at)));
  return BothDirections(call.options<Options>().merges_outputs(), outputs);
}

// From input `first` on: the weights for the input and for the state, a bias, and the state.
LstmStep RnnStep(const OperatorCall& call, int first, schema::Activation activation) {
  const auto matrix = [&](int i) { return Transpose(call.Weights(i, 0, Arithmetic::kFloat), {1, 0}); };
  return [forward = matrix(first), recurrent = matrix(first + 1), bias = call.Input(first + 2), activation](
             const Expr& x, std::span<Expr> states) {
    return states[0] = Activated(Apply("BiasAdd", {MatMulLast(x, forward) + MatMulLast(states[0], recurrent), bias}),
                                 activation);
  };
}

Exprs LowerRnn(OperatorCall& call) {
  return {RunOnce(call, 4, 1, RnnStep(call, 1, call.options<schema::RNNOptions>().activation()))};
}

Exprs LowerSequenceRnn(OperatorCall& call) {
  const auto& options = call.options<schema::SequenceRNNOptions>();
  return {RunOverTime(call, 4, 1, {options.is_time_major()}, RnnStep(call, 1, options.activation()))};
}

Exprs LowerBidirectionalRnn(OperatorCall& call) {
  const auto& options = call.options<schema::BidirectionalSequenceRNNOptions>();
  RefuseSecondInput(call, 9);
  Exprs outputs;
  for (const int first : {1, 5})
    outputs.push_back(RunOverTime(call, first + 3, 1, {options.is_time_major(), first > 1},
                                  RnnStep(call, first, options.activation())));
  return BothDirections(options.merges_outputs(), outputs);
}

// Each filter remembers its last few features and weighs them by age. `rank` filters add up to a unit.
Exprs LowerSvdf(OperatorCall& call) {
  const auto& options = call.options<schema::SVDFOptions>();
  const Quantization stored = call.InputQuantization(4);
  const Expr by_age = WithRank(call.Real(2), 2);
  const Expr state = call.Input(4);
  Expr features = Apply("MatMul", {call.Real(0), call.Weights(1, 0, Arithmetic::kFloat)}, {{"transpose_b", true}});
  if (stored) features = Quantized(features, stored, state.dtype(), Arithmetic::kMatMul);
  const Expr before = Reshape(state, {-1, ExtentOf(by_age, 0), ExtentOf(by_age, 1)});
  const Expr memory = Concat({SliceAxis(before, 2, 1, -1), ExpandDims(features, 2)}, 2);
  call.SetState(4, Reshape(memory, ExtentsOf(state)));
  const Expr products =
      Reshape(call.Real(4, memory) * by_age, {ExtentOf(memory, 0), ExtentOf(by_age, 0) / options.rank(), -1});
  const Expr sums = call.Biased(Reduce("Sum", products, {2}, false), 3, 4, 2);
  return {stored ? sums : Activated(sums, options.activation())};  // LiteRT's integer kernel leaves it out.
}

constexpr OperatorDef kOps[] = {
    {"LSTM", LowerLstm},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", LowerSequenceLstm},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", LowerBidirectionalLstm},
    {"RNN", LowerRnn},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", LowerSequenceRnn},
    {"BIDIRECTIONAL_SEQUENCE_RNN", LowerBidirectionalRnn},
    {"SVDF", LowerSvdf},
};

}  // namespace

std::span<const OperatorDef> RecurrentOperators() { return kOps; }

}  // namespace tensorctl::tflite
