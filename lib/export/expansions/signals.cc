// The real numbers that come of a real signal's Fourier transform, as in a spectrogram. Neither runtime computes with
// complex numbers, so the transform is a matmul.
#include <cmath>
#include <numbers>

#include "lib/export/expansions/expansion.h"

namespace tensorctl::exporter {
namespace {

// The real and the imaginary parts of input 0.
Exprs PartsOfSpectrum(const ExpansionCall& call) {
  constexpr int64_t kLongest = 4096;
  const NodeView transform = call.Producer(0);
  if (!transform.Is(ops::kRFFT) || transform.dtype() != DType::kFloat32)
    FailUnsupported("complex numbers can be written only where they come straight from an RFFT of float32");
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

Exprs ExpandMagnitude(ExpansionCall& call) {
  const Exprs parts = PartsOfSpectrum(call);
  return {Apply("Sqrt", {parts[0] * parts[0] + parts[1] * parts[1]})};
}

constexpr Expansion kOps[] = {
    {"Real", [](ExpansionCall& call) -> Exprs { return {PartsOfSpectrum(call)[0]}; }},
    {"Imag", [](ExpansionCall& call) -> Exprs { return {PartsOfSpectrum(call)[1]}; }},
    {"ComplexAbs", ExpandMagnitude},
};

}  // namespace

std::span<const Expansion> SignalExpansions() { return kOps; }

}  // namespace tensorctl::exporter
