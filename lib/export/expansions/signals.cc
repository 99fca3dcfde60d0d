// The real numbers that come of a real signal's Fourier transform, as in a spectrogram. Neither runtime computes with
// complex numbers, so the transform is a matmul.
#include <cmath>
#include <numbers>

#include "lib/export/expansions/expansion.h"

namespace tensorctl::exporter {
namespace {

// These return the real and the imaginary parts.
Exprs PartsOfSpectrum(const ExpansionCall& call, const NodeView& transform) {
  constexpr int64_t kLongest = 4096;
  const int64_t length = transform.IntsAt(1)[0];
  if (length < 1 || length > kLongest) FailUnsupported("only a transform of up to {} samples can be written", kLongest);
  const int64_t bins = length / 2 + 1;
  Tensor waves(DType::kFloat32, {length, 2 * bins});
  for (int64_t time = 0; time < length; ++time) {
    float* row = waves.mutable_data<float>() + time * 2 * bins;
    for (int64_t bin = 0; bin < bins; ++bin) {
      const int64_t turn = time * bin % length;
      const double angle = 2 * std::numbers::pi * static_cast<double>(turn) / static_cast<double>(length);
      row[bin] = static_cast<float>(std::cos(angle));
      row[bins + bin] = 2 * turn % length == 0 ? 0 : static_cast<float>(-std::sin(angle));
    }
  }
  Expr signal = call.earlier(transform.port(0));
  if (signal.shape()[-1] != length) signal = SliceAxis(signal, -1, 0, length);
  return Split(MatMulLast(signal, call.Constant(waves)), 2, -1);
}

// Of an input of the reader. Slices and products are what a cosine transform adds.
Exprs PartsOf(const ExpansionCall& call, const NodeView& reader, int input = 0, int depth = 0) {
  constexpr int kDeepest = 6;
  if (reader.dtype(input) != DType::kComplex64) FailUnsupported("it cannot be written for {}", reader.dtype(input));
  if (const Tensor value = reader.ValueAt(input))
    return {Apply("Real", {call.Constant(value)}), Apply("Imag", {call.Constant(value)})};
  const NodeView maker = reader.Producer(input);
  if (maker.Is(ops::kRFFT)) return PartsOfSpectrum(call, maker);
  if (maker.Is(ops::kMul) && depth < kDeepest) {
    const Exprs a = PartsOf(call, maker, 0, depth + 1);
    const Exprs b = PartsOf(call, maker, 1, depth + 1);
    return {a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]};
  }
  if (!maker.Is(ops::kStridedSlice, ops::kSlice, ops::kReshape, ops::kTranspose) || depth >= kDeepest)
    FailUnsupported("complex numbers can be written only where they come from an RFFT, through slices and products");
  AttrMap attrs = maker.attrs();
  attrs.Set("T", DType::kFloat32);
  Exprs parts = PartsOf(call, maker, 0, depth + 1);
  for (Expr& part : parts) {
    Exprs operands = {part};
    for (int k = 1; k < maker.input_count(); ++k) operands.push_back(call.earlier(maker.port(k)));
    part = Apply(maker.node().op->name, operands, attrs);
  }
  return parts;
}

Exprs ExpandMagnitude(ExpansionCall& call) {
  const Exprs parts = PartsOf(call, call);
  return {Apply("Sqrt", {parts[0] * parts[0] + parts[1] * parts[1]})};
}

constexpr Expansion kOps[] = {
    {"Real", [](ExpansionCall& call) -> Exprs { return {PartsOf(call, call)[0]}; }},
    {"Imag", [](ExpansionCall& call) -> Exprs { return {PartsOf(call, call)[1]}; }},
    {"ComplexAbs", ExpandMagnitude},
};

}  // namespace

std::span<const Expansion> SignalExpansions() { return kOps; }

}  // namespace tensorctl::exporter
