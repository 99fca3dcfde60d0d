#include "lib/formats/tflite/operators/lstm.h"

#include <array>
#include <cmath>

#include "kernels/common/fixed_point.h"

namespace tensorctl::tflite {
namespace {

enum Gate { kInputGate, kForgetGate, kCandidate, kOutputGate };

// The input gate is null if it is absent.
std::array<Expr, 4> SplitGates(const Expr& sums, bool has_input_gate) {
  const Exprs parts = Split(sums, has_input_gate ? 4 : 3, 1);
  std::array<Expr, 4> gates;
  std::ranges::copy(parts, gates.end() - parts.size());
  return gates;
}

Expr ClipIfSet(const Expr& x, double limit) { return limit > 0 ? Clip(x, -limit, limit) : x; }

Expr LayerNormalized(const Expr& x, const Expr& scale) {
  constexpr double kEpsilon = 1e-8;
  const Expr deviation = x - Reduce("Mean", x, {-1}, true);
  return deviation * Apply("Rsqrt", {Reduce("Mean", deviation * deviation, {-1}, true) + kEpsilon}) * scale;
}

// Null for an input that is absent. Integer biases have scales of their own here.
Expr RealOrNull(const OperatorCall& call, int i) {
  if (!call.Has(i)) return {};
  const Quantization quantization = call.InputQuantization(i);
  return quantization ? Dequantized(call.Input(i), quantization) : CastTo(call.Input(i), DType::kFloat32);
}

// A matrix of int8, of which each row may have its own multiplier.
struct IntegerMatrix {
  Expr weights;
  Quantization products;  // The scale of each row's sums.
  Expr bias;
};

IntegerMatrix JoinIntegerGates(const OperatorCall& call, int first, int count, float input_scale) {
  IntegerMatrix matrix;
  Exprs parts;
  for (int i = first; i < first + count; ++i) {
    if (!call.Has(i)) continue;
    const Quantization quantization = call.InputQuantization(i);
    const Expr& part = parts.emplace_back(WithRank(call.Input(i), 2));
    Require(quantization && !quantization.is_per_channel() && part.info.value,
            "input {} must be a constant with one scale", i);
    matrix.products.scales.insert(matrix.products.scales.end(), part.shape()[0], quantization.scale() * input_scale);
  }
  Require(!parts.empty(), "it lacks input {}", first + count - 1);
  matrix.products.zero_points.resize(matrix.products.scales.size());
  Tensor joined(parts[0].dtype(), {std::ssize(matrix.products.scales), parts[0].shape()[1]});
  int64_t filled = 0;
  for (const Expr& part : parts) {
    Require(part.dtype() == joined.dtype() && part.shape()[1] == joined.dim(1),
            "its gates' weights do not fit each other");
    CopyElements(part.info.value, 0, joined, filled, part.shape().size());
    filled += part.shape().size();
  }
  matrix.weights = ConstantBeside(parts[0], joined);
  return matrix;
}

// The weights carry the input's scale too, as LiteRT multiplies the two in float32.
Expr IntegerSums(const Expr& x, int32_t zero_point, const IntegerMatrix& matrix, const Quantization& to, DType dtype) {
  Expr sums = Apply("MatMul", {Dequantized(x, {{1}, {zero_point}}), Dequantized(matrix.weights, matrix.products)},
                    {{"transpose_b", true}});
  if (matrix.bias) sums = Apply("BiasAdd", {sums, Dequantized(matrix.bias, matrix.products)});
  return Quantized(sums, to, dtype, Arithmetic::kMatMul);
}

// For every int16 with that many integer bits, as int32.
Expr FixedTable(const OperatorCall& call, const Expr& beside, bool is_tanh, int integer_bits) {
  Tensor& table = call.lowering().tables[fmt::format("{} {}", is_tanh, integer_bits)];
  if (!table) {
    constexpr int kZero = 32768;
    std::vector<int16_t> values(2 * static_cast<size_t>(kZero));
    for (int x = -kZero; x <= 0; ++x) {
      const int16_t y = values[kZero + x] =
          (is_tanh ? FixedTanh : FixedLogistic)(static_cast<int16_t>(x), integer_bits);
      if (-kZero < x && x < 0) values[kZero - x] = static_cast<int16_t>((is_tanh ? 0 : 32767) - y);
    }
    table = Tensor::Vector(std::move(values));
  }
  return ConstantBeside(beside, table);
}

// RoundingShift of the product of two int16.
Expr ShiftedProduct(const Expr& a, const Expr& b, int shift) {
  const Expr product = CastTo(a, DType::kInt32) * CastTo(b, DType::kInt32);
  return ApplyWith("RightShift", product + ApplyWith("RightShift", product, 31) + std::ldexp(1, shift - 1), shift);
}

Expr SaturatedShorts(const Expr& x) { return CastTo(Clip(x, -32768, 32767), DType::kInt16); }

}  // namespace

Expr JoinedGates(const OperatorCall& call, int first, FunctionRef<Expr(int)> read) {
  Exprs parts;
  for (int gate = call.Has(first) ? kInputGate : kForgetGate; gate <= kOutputGate; ++gate)
    parts.push_back(read(first + gate));
  return Concat(parts, 0);
}

LstmStep FloatLstmStep(const OperatorCall& call, const LstmInputs& at, const LstmOptions& options) {
  const auto real = [&](int i) { return RealOrNull(call, i); };
  const auto matrix = [&](int first) { return Transpose(JoinedGates(call, first, real), {1, 0}); };
  std::array<Expr, 4> norms;
  std::array<Expr, 4> biases;
  for (int gate = 0; at.norms > 0 && gate < 4; ++gate) {
    norms[gate] = real(at.norms + gate);
    biases[gate] = norms[gate] ? real(at.biases() + gate) : Expr();
  }
  return [=, has_input_gate = call.Has(at.forward), forward = matrix(at.forward), recurrent = matrix(at.recurrent()),
          bias = norms[kForgetGate] ? Expr() : JoinedGates(call, at.biases(), real),
          peepholes = std::array{real(at.peepholes()), real(at.peepholes() + 1), Expr(), real(at.peepholes() + 2)},
          projection = std::array{real(at.projection()), real(at.projection() + 1)},
          stored = std::array{call.InputQuantization(0), call.InputQuantization(at.output),
                              call.InputQuantization(at.cell())}](const Expr& input, std::span<Expr> states) {
    const auto as_real = [&](const Expr& x, int i) { return stored[i] ? Dequantized(x, stored[i]) : x; };
    const Expr sums = MatMulLast(as_real(input, 0), forward) + MatMulLast(as_real(states[0], 1), recurrent);
    const std::array<Expr, 4> gates = SplitGates(bias ? Apply("BiasAdd", {sums, bias}) : sums, has_input_gate);
    Expr cell = as_real(states[1], 2);
    const auto open = [&](Gate gate) {
      Expr x = peepholes[gate] ? gates[gate] + peepholes[gate] * cell : gates[gate];
      if (norms[gate]) x = LayerNormalized(x, norms[gate]) + biases[gate];
      return gate == kCandidate ? Activated(x, options.activation) : Apply("Sigmoid", {x});
    };
    const Expr kept = open(kForgetGate);
    const Expr added = (has_input_gate ? open(kInputGate) : ScalarLike(kept, 1) - kept) * open(kCandidate);
    cell = ClipIfSet(kept * cell + added, options.cell_clip);
    Expr output = open(kOutputGate) * Activated(cell, options.activation);
    if (projection[0]) {
      output = Apply("MatMul", {output, projection[0]}, {{"transpose_b", true}});
      output = ClipIfSet(projection[1] ? output + projection[1] : output, options.projection_clip);
    }
    for (int i = 0; i < 2; ++i) {
      const Expr& next = i == 0 ? output : cell;
      states[i] = stored[i + 1] ? Quantized(next, stored[i + 1], states[i].dtype(), Arithmetic::kFloat) : next;
    }
    return states[0];
  };
}

// The gates have 3 integer bits before their functions, and none after.
LstmStep IntegerLstmStep(const OperatorCall& call, const LstmInputs& at, const LstmOptions& options) {
  const Quantization input = call.InputQuantization(0);
  const Quantization output = call.InputQuantization(at.output);
  const Quantization cell = call.InputQuantization(at.cell());
  const auto is = [&](int i, schema::TensorType type) { return call.InputTensor(i).type() == type; };
  if (!input || !output || !cell || !is(0, schema::TensorType::INT8) || !is(at.output, schema::TensorType::INT8) ||
      !is(at.cell(), schema::TensorType::INT16) || CountOf(call.stored().intermediates()) != 5 ||
      call.Has(at.peepholes() + 1) || (at.norms > 0 && call.Has(at.norms + 1)))
    return nullptr;
  const Quantization hidden = QuantizationOf(call.walk().tensor(call.stored().intermediates()->Get(4)));
  const int cell_bits = 15 + static_cast<int>(std::lround(std::log2(cell.scale())));
  Require(hidden && 0 <= cell_bits && cell_bits <= 6, "its cell has the scale {}, or its hidden values have none",
          cell.scale());
  IntegerMatrix forward = JoinIntegerGates(call, at.forward, 4, input.scale());
  forward.bias = JoinedGates(call, at.biases(), [&](int i) { return call.Input(i); });
  if (forward.bias.info.value) forward.bias = ConstantBeside(forward.bias, forward.bias.info.value);
  IntegerMatrix projection =
      call.Has(at.projection()) ? JoinIntegerGates(call, at.projection(), 1, hidden.scale()) : IntegerMatrix();
  if (projection.weights && call.Has(at.projection() + 1)) projection.bias = call.Input(at.projection() + 1);
  const Expr& beside = forward.weights;
  return [=, has_input_gate = call.Has(at.forward),
          recurrent = JoinIntegerGates(call, at.recurrent(), 4, output.scale()),
          logistic = FixedTable(call, beside, false, 3), tanh = FixedTable(call, beside, true, 3),
          cell_tanh = FixedTable(call, beside, true, cell_bits)](const Expr& x, std::span<Expr> states) {
    const Quantization before{{0x1p-12F}, {0}};
    const Quantization after{{0x1p-15F}, {0}};
    const Expr sums = CastTo(IntegerSums(x, input.zero_point(), forward, before, DType::kInt16), DType::kInt32) +
                      IntegerSums(states[0], output.zero_point(), recurrent, before, DType::kInt32);
    const std::array<Expr, 4> gates = SplitGates(SaturatedShorts(sums), has_input_gate);
    const Expr kept = LookUp(logistic, gates[kForgetGate]);
    const Expr taken = has_input_gate ? LookUp(logistic, gates[kInputGate]) : ScalarLike(kept, 32767) - kept;
    const Expr next =
        ShiftedProduct(kept, states[1], 15) + ShiftedProduct(taken, LookUp(tanh, gates[kCandidate]), 15 + cell_bits);
    states[1] = SaturatedShorts(ClipIfSet(next, std::trunc(std::min(options.cell_clip / cell.scale(), 32767.0F))));
    const Expr product =
        Dequantized(LookUp(logistic, gates[kOutputGate]), after) * Dequantized(LookUp(cell_tanh, states[1]), after);
    states[0] = CastTo(Clip(Quantized(product, hidden, DType::kInt16, Arithmetic::kMul), -128, 127), DType::kInt8);
    if (!projection.weights) return states[0];
    states[0] = IntegerSums(states[0], hidden.zero_point(), projection, output, DType::kInt8);
    return states[0] = ClipIfSet(states[0], std::trunc(std::min(options.projection_clip / output.scale(), 127.0F)));
  };
}

}  // namespace tensorctl::tflite
