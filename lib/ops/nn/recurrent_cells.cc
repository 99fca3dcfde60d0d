// The fused LSTM and GRU cells. Each multiplies its input and previous output, side by side, by one matrix
// that holds the weights of several gates.
#include <cmath>
#include <functional>

#include "kernels/cpu/matmul.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

void RequireShape(const InferContext& c, int i, const Shape& needed) {
  Require(Compatible(c.shape(i), needed), "{} has shape {}, but must have {}", c.InputName(i), c.shape(i), needed);
}

// [x, h] * weights + bias, where x and h have `batch` rows each.
std::vector<float> Gates(const float* x, const float* h, int64_t batch, int64_t cells, const Tensor& weights,
                         const Tensor& bias) {
  const int64_t width = weights.dim(0);
  const int64_t inputs = width - cells;
  std::vector<float> joined(batch * width);
  for (int64_t row = 0; row < batch; ++row) {
    std::copy_n(h + row * cells, cells, std::copy_n(x + row * inputs, inputs, joined.begin() + row * width));
  }
  std::vector<float> gates(batch * bias.size());
  cpu::MatMul(DType::kFloat32, {batch, bias.size(), width}, joined.data(), weights.bytes(), gates.data());
  for (auto row = gates.begin(); row != gates.end(); row += bias.size())
    std::transform(row, row + bias.size(), bias.data<float>(), row, std::plus());
  return gates;
}

// The variant of an LSTM op. The ones that run over time have their number of steps as a first input.
enum LstmForm { kOneStep, kSequence, kSequenceV2 };
enum LstmInput {
  kLstmInput,
  kCellBefore,
  kOutputBefore,
  kWeights,
  kInputPeephole,
  kForgetPeephole,
  kOutputPeephole,
  kBias
};
enum LstmOutput { kInputGate, kCell, kForgetGate, kOutputGate, kCandidate, kSquashedCell, kOutput, kLstmOutputs };

void InferLstm(InferContext& c) {
  const int first = c.op().variant == kOneStep ? 0 : 1;
  if (first > 0) c.RequireScalar(0);
  Shape shape = c.ShapeOfRank(first + kLstmInput, first + 2);
  const Shape state = MergeShapes(c.MergedShape(first + kCellBefore, 2), {shape[-2], kUnknownDim},
                                  "the shape of the state and [batch, cells]");
  const int64_t gates =
      MergeDims(c.ShapeOfRank(first + kBias, 1)[0], MultiplyDims(state[1], 4), "the size of b and 4 times the cells");
  const int64_t cells = gates == kUnknownDim ? kUnknownDim : gates / 4;
  RequireShape(c, first + kWeights, {AddDims(shape[-1], cells), gates});
  for (int i = kInputPeephole; i <= kOutputPeephole; ++i) RequireShape(c, first + i, {cells});
  shape.Set(-2, state[0]);
  shape.Set(-1, cells);
  for (int i = 0; i < kLstmOutputs; ++i) c.set_shape(i, shape);
}

Kernel LstmCpu(const PrepareContext& c) {
  const int form = c.op().variant;
  return [form, forget_bias = form == kSequenceV2 ? 0 : c.attrs().Float("forget_bias"),
          clip = c.attrs().Float("cell_clip"), peeps = c.attrs().Bool("use_peephole")](RunContext& r) {
    const auto input = [&](int i) -> const Tensor& { return r.input(i + (form == kOneStep ? 0 : 1)); };
    const int64_t batch = input(kLstmInput).dim(-2);
    const int64_t cells = input(kCellBefore).dim(1);
    const int64_t steps = form == kOneStep ? 1 : r.input(0).ToInt();
    Require(form == kOneStep || (steps >= 0 && steps <= input(kLstmInput).dim(0)),
            "seq_len_max is {}, but x has shape {}", steps, input(kLstmInput).shape());
    float* out[kLstmOutputs];
    for (int i = 0; i < kLstmOutputs; ++i) {
      ClearElements(r.output(i));
      out[i] = r.output(i).mutable_data<float>();
    }
    // The gates are in the order input, candidate, forget, output. The second version swaps the middle two.
    const int64_t candidate_at = (form == kSequenceV2 ? 2 : 1) * cells;
    const int64_t forget_at = 3 * cells - candidate_at;
    const auto* cell_before = input(kCellBefore).data<float>();
    const auto* output_before = input(kOutputBefore).data<float>();
    for (int64_t step = 0; step < steps; ++step) {
      const float* x = input(kLstmInput).data<float>() + step * batch * input(kLstmInput).dim(-1);
      const std::vector<float> gates = Gates(x, output_before, batch, cells, input(kWeights), input(kBias));
      for (int64_t i = 0; i < batch * cells; ++i) {
        const float* gate = gates.data() + i / cells * 4 * cells + i % cells;
        const auto peep = [&](int weights, float cell) {
          return peeps ? cell * input(weights).data<float>()[i % cells] : 0;
        };
        out[kInputGate][i] = Sigmoid(gate[0] + peep(kInputPeephole, cell_before[i]));
        out[kForgetGate][i] = Sigmoid(gate[forget_at] + forget_bias + peep(kForgetPeephole, cell_before[i]));
        out[kCandidate][i] = std::tanh(gate[candidate_at]);
        const float cell = out[kInputGate][i] * out[kCandidate][i] + out[kForgetGate][i] * cell_before[i];
        out[kCell][i] = clip > 0 ? std::clamp(cell, -clip, clip) : cell;
        out[kOutputGate][i] = Sigmoid(gate[3 * cells] + peep(kOutputPeephole, out[kCell][i]));
        out[kSquashedCell][i] = std::tanh(out[kCell][i]);
        out[kOutput][i] = out[kOutputGate][i] * out[kSquashedCell][i];
      }
      cell_before = out[kCell];
      output_before = out[kOutput];
      for (float*& next : out) next += batch * cells;
    }
  };
}

void InferGru(InferContext& c) {
  const Shape x = c.ShapeOfRank(0, 2);
  const Shape state = MergeShapes(c.shape(1), {x[0], kUnknownDim}, "the shape of h_prev and [batch, cells]");
  for (int gates : {2, 1}) {
    RequireShape(c, 4 - gates, {AddDims(x[1], state[1]), MultiplyDims(state[1], gates)});
    RequireShape(c, 6 - gates, {MultiplyDims(state[1], gates)});
  }
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, state);
}

Kernel GruCpu(const PrepareContext& c) {
  return [batch = c.shape(1)[0], cells = c.shape(1)[1]](RunContext& r) {
    const auto* x = r.input(0).data<float>();
    const auto* before = r.input(1).data<float>();
    auto* reset = r.output(0).mutable_data<float>();
    auto* update = r.output(1).mutable_data<float>();
    auto* candidate = r.output(2).mutable_data<float>();
    auto* output = r.output(3).mutable_data<float>();
    std::vector<float> gates = Gates(x, before, batch, cells, r.input(2), r.input(4));
    for (int64_t i = 0; i < batch * cells; ++i) {
      reset[i] = Sigmoid(gates[i + i / cells * cells]);
      update[i] = Sigmoid(gates[i + i / cells * cells + cells]);
      output[i] = before[i] * reset[i];
    }
    gates = Gates(x, output, batch, cells, r.input(3), r.input(5));
    for (int64_t i = 0; i < batch * cells; ++i) {
      candidate[i] = std::tanh(gates[i]);
      output[i] = update[i] * (before[i] - candidate[i]) + candidate[i];
    }
  };
}

constexpr OpDef kOps[] = {
    {.name = "LSTMBlockCell",
     .inputs = "x: T; cs_prev: T; h_prev: T; w: T; wci: T; wcf: T; wco: T; b: T",
     .outputs = "i: T; cs: T; f: T; o: T; ci: T; co: T; h: T",
     .attrs = "forget_bias: float = 1; cell_clip: float = 3; use_peephole: bool = false; T: {float16, float32}",
     .infer = InferLstm,
     .cpu = LstmCpu,
     .traits = kWidensHalves,
     .variant = kOneStep},
    {.name = "BlockLSTM",
     .inputs = "seq_len_max: int64; x: T; cs_prev: T; h_prev: T; w: T; wci: T; wcf: T; wco: T; b: T",
     .outputs = "i: T; cs: T; f: T; o: T; ci: T; co: T; h: T",
     .attrs = "forget_bias: float = 1; cell_clip: float = 3; use_peephole: bool = false; T: {float16, float32}",
     .infer = InferLstm,
     .cpu = LstmCpu,
     .traits = kWidensHalves,
     .variant = kSequence},
    {.name = "BlockLSTMV2",
     .inputs = "seq_len_max: int64; x: T; cs_prev: T; h_prev: T; w: T; wci: T; wcf: T; wco: T; b: T",
     .outputs = "i: T; cs: T; f: T; o: T; ci: T; co: T; h: T",
     .attrs = "cell_clip: float = 0; use_peephole: bool = false; T: {float16, float32}",
     .infer = InferLstm,
     .cpu = LstmCpu,
     .traits = kWidensHalves,
     .variant = kSequenceV2},
    {.name = "GRUBlockCell",
     .inputs = "x: T; h_prev: T; w_ru: T; w_c: T; b_ru: T; b_c: T",
     .outputs = "r: T; u: T; c: T; h: T",
     .attrs = "T: {float32}",
     .infer = InferGru,
     .cpu = GruCpu},
};

}  // namespace

std::span<const OpDef> RecurrentCellOps() { return kOps; }

}  // namespace tensorctl
