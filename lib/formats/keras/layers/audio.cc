// Spectrograms.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/layers/normalization.h"
#include "lib/formats/keras/layers/windows.h"

namespace tensorctl::keras {
namespace {

constexpr int64_t kMostMelWeights = 1 << 24;

// In the middle of `fft_length` zeros. As in TensorFlow, one of odd length is symmetric rather than periodic.
Tensor AnalysisWindow(LayerCall& call, int64_t fft_length) {
  const int64_t length = call.Has("sequence_length") ? call.Size("sequence_length") : fft_length;
  Require(length <= fft_length, "its sequence_length is more than its fft_length");
  const double level = !call.Has("window") ? 1 : call.Choice("window", {"hann", "hamming"}) == 0 ? 0.5 : 0.54;
  const auto period = static_cast<double>(length - length % 2);
  std::vector<float> window(fft_length);
  for (int64_t i = 0; i < length; ++i) {
    const double cosine = length == 1 ? -1 : std::cos(2 * std::numbers::pi * static_cast<double>(i) / period);
    window[(fft_length - length) / 2 + i] = static_cast<float>(level - (1 - level) * cosine);
  }
  return Tensor::Vector(std::move(window));
}

// [frequencies, bands]: triangles that are evenly spaced in mels.
Tensor MelWeights(LayerCall& call, int64_t frequencies, int64_t bands) {
  const auto mels = [](double hertz) { return 1127 * std::log1p(hertz / 700); };
  const double nyquist = call.Number("sampling_rate", 16000) / 2;
  const double lowest = mels(call.Number("min_freq", 20));
  const double spacing = (mels(call.Number("max_freq", std::floor(nyquist))) - lowest) / static_cast<double>(bands + 1);
  Tensor weights = Tensor::Zeros(DType::kFloat32, {frequencies, bands});
  for (int64_t i = 1; i < frequencies; ++i) {
    const double place =
        (mels(nyquist * static_cast<double>(i) / static_cast<double>(frequencies - 1)) - lowest) / spacing;
    for (int64_t band = 0; band < bands; ++band)
      weights.mutable_data<float>()[i * bands + band] =
          static_cast<float>(std::max(0.0, 1 - std::abs(place - static_cast<double>(band + 1))));
  }
  return weights;
}

Expr Decibels(LayerCall& call, const Expr& power) {
  const double least = call.Number("min_power", 1e-10);
  const double reference = 10 * std::log10(std::max(std::abs(call.Number("ref_power", 1)), least));
  const Expr levels = Apply("Log", {ApplyWith("Maximum", power, least)}) * (10 / std::numbers::ln10) - reference;
  return Apply("Maximum",
               {levels, Reduce("Max", levels, AxesFrom(0, levels.rank()), false) - call.Number("top_db", 80)});
}

KerasTensors LowerMelSpectrogram(LayerCall& call) {
  call.Ignore({"min_power", "ref_power", "top_db"});
  const int64_t fft_length = call.Size("fft_length");
  const int64_t stride = call.Size("sequence_stride");
  const int64_t bands = call.Size("num_mel_bins");
  if (fft_length * bands > kMostMelWeights) call.RefuseOption("fft_length");
  const Expr input = CastTo(call.Input(), DType::kFloat32);
  Extents margins(2 * static_cast<size_t>(std::max(input.rank() - 1, 0)), 0);
  margins.insert(margins.end(), 2, fft_length / 2);
  const Expr x = Apply("MirrorPad", {input, PairsOf(input, margins)}, {{"mode", std::string("REFLECT")}});
  const Extent frames = (ExtentOf(x, -1) - fft_length) / stride + 1;
  const Expr positions = ExpandDims(CountTo(x, frames) * static_cast<double>(stride), 1) + CountTo(x, fft_length);
  const Expr windowed = Gather(x, positions, -1) * call.Constant(AnalysisWindow(call, fft_length));
  const Expr magnitudes = Apply("ComplexAbs", {Apply("RFFT", {windowed, IntsBeside(x, {fft_length})})});
  const Expr power = MatMulLast(ApplyWith("Pow", magnitudes, call.Number("mag_exp", 2)),
                                call.Constant(MelWeights(call, fft_length / 2 + 1, bands), "mel_weights"));
  return CastTo(MoveAxis(call.Bool("power_to_db", true) ? Decibels(call, power) : power, -1, -2), call.dtype());
}

// Its kernels hold the window and the scaling. Each channel's spectra are [batch, channels, frames, frequencies].
KerasTensors LowerStftSpectrogram(LayerCall& call) {
  call.Ignore({"fft_length", "window", "periodic", "scaling"});
  const Expr x = MoveAxis(ToChannelsLast(call, call.FloatInput(), 1), -1, 1);
  const int64_t length = call.Size("frame_length");
  const Window window{{length},
                      {call.Has("frame_step") ? call.Size("frame_step") : std::max<int64_t>(length / 2, 1)},
                      {1},
                      PaddingOf(call)};
  const auto transform = [&](std::string_view kernel) {
    const Expr y = Convolve(Reshape(x, {-1, ExtentOf(x, 2), 1}), call.Weight(kernel, {length, 1, kUnknownDim}), window);
    return Reshape(y, {-1, ExtentOf(x, 1), ExtentOf(y, 1), ExtentOf(y, 2)});
  };
  enum { kLog, kMagnitude, kPsd, kReal, kImaginary, kAngle, kBoth };
  const int mode = call.Choice("mode", {"log", "magnitude", "psd", "real", "imag", "angle", "stft"});
  const Expr real = mode != kImaginary ? transform("real_kernel") : Expr();
  const Expr imaginary = mode != kReal ? transform("imag_kernel") : Expr();
  Expr y = mode == kReal ? real : imaginary;
  if (mode == kAngle) y = Apply("Atan2", {imaginary, real});
  if (mode == kBoth) y = Concat({real, imaginary}, -1);
  if (mode <= kPsd) y = real * real + imaginary * imaginary;
  if (mode == kPsd) y = y + PadAxes(SliceAxis(y, -1, 1, ExtentOf(y, -1) - 2), 3, {1, 1});
  if (mode <= kMagnitude) y = Apply("Sqrt", {ApplyWith("Maximum", y, kKerasEpsilon)});
  if (mode == kLog) y = Apply("Log", {y});
  if (call.Bool("expand_dims")) return call.IsChannelsFirst() ? y : MoveAxis(y, 1, -1);
  return FromChannelsLast(call, Reshape(MoveAxis(y, 1, 2), {-1, ExtentOf(y, 2), ExtentOf(y, 1) * ExtentOf(y, 3)}));
}

constexpr LayerDef kAudioLayers[] = {
    {"MelSpectrogram", LowerMelSpectrogram},
    {"STFTSpectrogram", LowerStftSpectrogram},
};

}  // namespace

std::span<const LayerDef> AudioLayers() { return kAudioLayers; }

}  // namespace tensorctl::keras
