// The steps are spelt as Keras's exports spell them, which the passes for loops know. Gates lie side by side in a
// kernel: input, forget, candidate and output in an LSTM, and update, reset and candidate in a GRU.
#include "lib/formats/keras/layers/cells.h"

#include "lib/formats/keras/layers/activations.h"
#include "lib/formats/keras/layers/windows.h"

namespace tensorctl::keras {
namespace {

struct CellWeights {
  Expr kernel;
  Expr recurrent_kernel;
  Expr bias;  // Null if there is none.
};

// Keras 1 has three weights for each gate, unless it was set for a GPU, and an LSTM's candidate before its forget gate.
CellWeights JoinGates(int64_t gates, FunctionRef<CellWeights()> take_gate) {
  std::vector<CellWeights> each;
  while (std::ssize(each) < gates) each.push_back(take_gate());
  if (gates == 4) std::swap(each[1], each[2]);
  const auto joined = [&](Expr CellWeights::*member) {
    Exprs parts;
    for (const CellWeights& gate : each) parts.push_back(gate.*member);
    return Concat(parts, -1);
  };
  return {joined(&CellWeights::kernel), joined(&CellWeights::recurrent_kernel), joined(&CellWeights::bias)};
}

// cuDNN holds each gate's matrix transposed, in the memory of one that is not, and a bias for each of the two matmuls.
CellWeights CudnnWeights(LayerCall& call, int64_t width, int64_t units, int64_t gates) {
  const auto transposed = [&](const Expr& kernel) {
    Exprs parts = Split(kernel, gates, 1);
    for (Expr& part : parts) part = Transpose(Reshape(part, {units, -1}), {1, 0});
    return Concat(parts, 1);
  };
  CellWeights weights{transposed(call.Weight("kernel", {width, gates * units})),
                      transposed(call.Weight("recurrent_kernel", {units, gates * units})),
                      Reshape(call.Weight("bias", {2 * gates * units}), {2, -1})};
  if (gates == 4) weights.bias = Reduce("Sum", weights.bias, {0}, false);
  return weights;
}

CellWeights DenseCellWeights(LayerCall& call, int64_t width, int64_t units, int64_t gates, bool has_two_biases) {
  if (call.layer().type.starts_with("CuDNN")) return CudnnWeights(call, width, units, gates);
  const auto take = [&](int64_t columns) -> CellWeights {
    const Shape bias = has_two_biases ? Shape{2, columns} : Shape{columns};
    return {call.Weight("kernel", {width, columns}), call.Weight("recurrent_kernel", {units, columns}),
            call.Bool("use_bias", true) ? call.Weight("bias", bias) : Expr()};
  };
  const bool is_by_gate = call.String("consume_less", call.release().major == 1 ? "cpu" : "gpu") != "gpu";
  return is_by_gate ? JoinGates(gates, [&] { return take(units); }) : take(gates * units);
}

Expr Biased(const Expr& x, const Expr& bias) { return bias ? Apply("BiasAdd", {x, bias}) : x; }

Expr Squash(LayerCall& call, const Expr& x) {
  return call.layer().type.starts_with("CuDNN") ? Apply("Tanh", {x}) : Activate(call, x);
}

Expr Gate(LayerCall& call, const Expr& x) {
  return call.layer().type.starts_with("CuDNN") ? Apply("Sigmoid", {x}) : Activate(call, x, "recurrent_activation");
}

// The states are the output and the memory.
Expr LstmStep(LayerCall& call, const Expr& sums, std::span<Expr> states) {
  const Exprs gates = Split(sums, 4, sums.rank() - 1);
  states[1] = Gate(call, gates[1]) * states[1] + Gate(call, gates[0]) * Squash(call, gates[2]);
  states[0] = Gate(call, gates[3]) * Squash(call, states[1]);
  return states[0];
}

Cell MakeGruCell(LayerCall& call, int64_t width, int64_t units) {
  const bool resets_after = call.Bool("reset_after", call.layer().type.starts_with("CuDNN"));
  const CellWeights weights = DenseCellWeights(call, width, units, 3, resets_after);
  const Exprs biases = weights.bias && resets_after ? ApplyAll("Unpack", {weights.bias}, {{"num", int64_t{2}}})
                                                    : Exprs{weights.bias, Expr()};
  // The reset gate applies to the candidate's matmul either after it or before it.
  const Expr first = resets_after ? weights.recurrent_kernel : SliceAxis(weights.recurrent_kernel, 1, 0, 2 * units);
  const Expr second = resets_after ? Expr() : SliceAxis(weights.recurrent_kernel, 1, 2 * units, units);
  return {{{units}}, [=, &call](const Expr& input, std::span<Expr> states) {
            Expr& h = states[0];
            const Exprs outer = Split(Biased(MatMulLast(input, weights.kernel), biases[0]), 3, 1);
            const Exprs inner = Split(Biased(MatMulLast(h, first), biases[1]), resets_after ? 3 : 2, 1);
            const Expr update = Gate(call, outer[0] + inner[0]);
            const Expr reset = Gate(call, outer[1] + inner[1]);
            const Expr candidate =
                Squash(call, outer[2] + (resets_after ? reset * inner[2] : MatMulLast(reset * h, second)));
            h = update * h + (ScalarLike(h, 1) - update) * candidate;
            return h;
          }};
}

}  // namespace

Cell MakeCell(LayerCall& call, std::string_view kind, int64_t width) {
  call.Ignore({"implementation", "unit_forget_bias", "use_cudnn"});
  const int64_t units = call.Size("units");
  if (kind == "GRU") return MakeGruCell(call, width, units);
  const bool is_lstm = kind == "LSTM";
  const CellWeights weights = DenseCellWeights(call, width, units, is_lstm ? 4 : 1, false);
  return {std::vector<Extents>(is_lstm ? 2 : 1, {units}), [=, &call](const Expr& input, std::span<Expr> states) {
            const Expr sums = Biased(
                MatMulLast(input, weights.kernel) + MatMulLast(states[0], weights.recurrent_kernel), weights.bias);
            if (is_lstm) return LstmStep(call, sums, states);
            states[0] = Squash(call, sums);
            return states[0];
          }};
}

Cell MakeConvLstmCell(LayerCall& call, const Expr& sequence) {
  call.Ignore({"unit_forget_bias", "implementation", "consume_less"});
  const int rank = sequence.rank() - 3;
  const Window window = ConvolutionWindow(call, rank);
  const Window inner{window.size, Ints(rank, 1), Ints(rank, 1), call.is_theano() ? Padding::kHalf : Padding::kSame};
  const int64_t filters = call.Size("filters");
  const auto take = [&](int64_t columns) -> CellWeights {
    return {ConvolutionKernel(call, "kernel", window.size, sequence.shape()[-1], columns),
            ConvolutionKernel(call, "recurrent_kernel", window.size, filters, columns),
            call.Bool("use_bias", true) ? call.Weight("bias", {columns}) : Expr()};
  };
  const CellWeights weights =
      call.release().major == 1 ? JoinGates(4, [&] { return take(filters); }) : take(4 * filters);
  Extents shape;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t lost = window.padding == Padding::kValid ? window.span(axis) : 1;
    shape.push_back((ExtentOf(sequence, axis + 2) - lost) / window.strides[axis] + 1);
  }
  shape.emplace_back(filters);
  return {{shape, shape}, [=, &call](const Expr& input, std::span<Expr> states) {
            const Expr sums = Biased(Convolve(input, weights.kernel, window), weights.bias) +
                              Convolve(states[0], weights.recurrent_kernel, inner);
            return LstmStep(call, sums, states);
          }};
}

}  // namespace tensorctl::keras
