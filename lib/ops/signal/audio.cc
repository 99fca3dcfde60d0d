// WAV files, spectrograms and mel-frequency cepstral coefficients. Audio is [frames, channels].
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/cpu/fft.h"
#include "lib/codecs/wav.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

void InferDecodeWav(InferContext& c) {
  c.RequireScalar(0);
  c.set_shape(0, {c.attrs().Int("desired_samples"), c.attrs().Int("desired_channels")});
  c.set_shape(1, {});
}

// Missing frames are silent, and missing channels repeat the last one.
Kernel DecodeWavCpu(const PrepareContext& c) {
  return [wanted = c.output(0).shape](RunContext& r) {
    const Audio audio = DecodeWav(r.input(0).scalar<std::string>());
    const Shape& found = audio.samples.shape();
    const int64_t frames = wanted[0] == kUnknownDim ? found[0] : wanted[0];
    const int64_t channels = wanted[1] == kUnknownDim ? found[1] : wanted[1];
    const auto* in = audio.samples.data<float>();
    auto* out = r.Allocate(0, {frames, channels}).mutable_data<float>();
    for (int64_t frame = 0; frame < frames; ++frame) {
      for (int64_t k = 0; k < channels; ++k)
        *out++ = frame < found[0] ? in[frame * found[1] + std::min(k, found[1] - 1)] : 0;
    }
    r.set_output(1, Tensor::Scalar(audio.sample_rate));
  };
}

void InferEncodeWav(InferContext& c) {
  c.ShapeOfRank(0, 2);
  c.RequireScalar(1);
  InferScalars(c);
}

Kernel EncodeWavCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { r.set_output(0, Tensor::Scalar(EncodeWav({r.input(0), r.input(1).scalar<int32_t>()}))); };
}

int64_t FftLength(int64_t window) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(window))); }

void InferSpectrogram(InferContext& c) {
  const Shape audio = c.ShapeOfRank(0, 2);
  const int64_t window = c.attrs().Int("window_size");
  const int64_t stride = c.attrs().Int("stride");
  Require(window >= 2 && window <= 1 << 28, "window_size is {}, but must be from 2 to 2^28", window);
  Require(stride >= 1, "stride is {}, but must be positive", stride);
  const int64_t slices = audio[0] < window ? std::min<int64_t>(audio[0], 0) : 1 + (audio[0] - window) / stride;
  c.set_shape(0, {audio[1], slices, FftLength(window) / 2 + 1});
}

Kernel SpectrogramCpu(const PrepareContext& c) {
  std::vector<double> hann(c.attrs().Int("window_size"));
  for (size_t i = 0; i < hann.size(); ++i) hann[i] = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / hann.size());
  return [hann, fft = cpu::Fft(FftLength(std::ssize(hann))), stride = c.attrs().Int("stride"),
          squared = c.attrs().Bool("magnitude_squared")](RunContext& r) {
    Tensor& out = r.output(0);
    const int64_t channels = out.dim(0);
    const int64_t slices = out.dim(1);
    const int64_t bins = out.dim(2);
    const int64_t length = FftLength(std::ssize(hann));
    ParallelFor(channels * slices, 40.0 * length, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += fft.BatchSize()) {
        // A short batch is filled up, so that no result depends on how the slices were shared out.
        cpu::FftBatch batch(fft, fft.BatchSize());
        for (int64_t i = 0; i < fft.BatchSize(); ++i) {
          const int64_t slice = std::min(first + i, end - 1);
          const float* samples = r.input(0).data<float>() + slice % slices * stride * channels + slice / slices;
          for (int64_t k = 0; k < length; ++k)
            batch.Set(i, k, k < std::ssize(hann) ? samples[k * channels] * hann[k] : 0);
        }
        batch.Forward();
        for (int64_t slice = first; slice < std::min(first + fft.BatchSize(), end); ++slice) {
          float* to = out.mutable_data<float>() + slice * bins;
          for (int64_t k = 0; k < bins; ++k) {
            const std::complex<double> value = batch.Get(slice - first, k);
            const auto power = static_cast<float>(value.real() * value.real() + value.imag() * value.imag());
            to[k] = squared ? power : std::sqrt(power);
          }
        }
      }
    });
  };
}

void InferMfcc(InferContext& c) {
  Shape shape = c.ShapeOfRank(0, 3);
  c.RequireScalar(1);
  const int64_t bands = c.attrs().Int("filterbank_channel_count");
  const int64_t coefficients = c.attrs().Int("dct_coefficient_count");
  Require(coefficients >= 1 && coefficients <= bands,
          "dct_coefficient_count is {}, but must be from 1 to filterbank_channel_count, which is {}", coefficients,
          bands);
  shape.Set(2, coefficients);
  c.set_shape(0, shape);
}

// Overlapping triangles, evenly spaced in mels: each bin is shared between the peak below it and the one above.
struct MelShare {
  int64_t bin;
  int64_t peak_below;  // The peaks of the bands are 1 to n. 0 and n + 1 are the limits.
  double weight_below;
};

std::vector<MelShare> MelShares(const AttrMap& attrs, int64_t bins, int64_t sample_rate) {
  const auto mel = [](double hertz) { return 1127 * std::log1p(hertz / 700); };
  const double lower = attrs.Float("lower_frequency_limit");
  const double upper = attrs.Float("upper_frequency_limit");
  const int64_t bands = attrs.Int("filterbank_channel_count");
  Require(sample_rate > 0 && bins >= 2, "it needs a positive sample rate and two bins, but has {} and {}", sample_rate,
          bins);
  const double hertz_per_bin = 0.5 * sample_rate / (bins - 1);
  Require(lower >= 0 && lower < upper && upper / hertz_per_bin < bins,
          "the frequency limits are {} and {}, but must rise within 0 to half the sample rate of {}", lower, upper,
          sample_rate);
  const double spacing = (mel(upper) - mel(lower)) / (bands + 1);
  std::vector<MelShare> shares;
  for (auto bin = static_cast<int64_t>(1.5 + lower / hertz_per_bin); bin <= static_cast<int64_t>(upper / hertz_per_bin);
       ++bin) {
    const double position = (mel(bin * hertz_per_bin) - mel(lower)) / spacing;
    const int64_t below = std::clamp<int64_t>(static_cast<int64_t>(position), 0, bands);
    shares.push_back({bin, below, below + 1 - position});
  }
  return shares;
}

Kernel MfccCpu(const PrepareContext& c) {
  const int64_t bins = c.shape(0)[2];
  const int64_t bands = c.attrs().Int("filterbank_channel_count");
  const int64_t coefficients = c.output(0).shape[2];
  Tensor cosines(DType::kFloat64, {coefficients, bands});
  for (int64_t i = 0; i < cosines.size(); ++i) {
    const int64_t coefficient = i / bands;
    cosines.mutable_data<double>()[i] =
        std::sqrt(2.0 / bands) * std::cos(std::numbers::pi / bands * coefficient * (i % bands + 0.5));
  }
  return [=, shares = MelShares(c.attrs(), bins, c.Int(1))](RunContext& r) {
    auto* out = r.output(0).mutable_data<float>();
    std::vector<double> peaks(bands + 2);
    for (int64_t first = 0; first < r.input(0).size(); first += bins) {
      std::ranges::fill(peaks, 0);
      for (const MelShare& share : shares) {
        const double magnitude = std::sqrt(static_cast<double>(r.input(0).data<float>()[first + share.bin]));
        peaks[share.peak_below] += magnitude * share.weight_below;
        peaks[share.peak_below + 1] += magnitude * (1 - share.weight_below);
      }
      for (double& energy : peaks) energy = std::log(std::max(energy, 1e-12));
      for (int64_t i = 0; i < coefficients; ++i) {
        *out++ = static_cast<float>(
            std::inner_product(peaks.begin() + 1, peaks.end() - 1, cosines.data<double>() + i * bands, 0.0));
      }
    }
  };
}

constexpr OpDef kOps[] = {
    {.name = "DecodeWav",
     .inputs = "contents: string",
     .outputs = "audio: float32; sample_rate: int32",
     .attrs = "desired_channels: int = -1; desired_samples: int = -1",
     .infer = InferDecodeWav,
     .cpu = DecodeWavCpu},
    {.name = "EncodeWav",
     .inputs = "audio: float32; sample_rate: int32",
     .outputs = "contents: string",
     .infer = InferEncodeWav,
     .cpu = EncodeWavCpu},
    {.name = "AudioSpectrogram",
     .inputs = "input: float32",
     .outputs = "spectrogram: float32",
     .attrs = "window_size: int; stride: int; magnitude_squared: bool = false",
     .infer = InferSpectrogram,
     .cpu = SpectrogramCpu},
    {.name = "Mfcc",
     .inputs = "spectrogram: float32; sample_rate: int32",
     .outputs = "output: float32",
     .attrs = "upper_frequency_limit: float = 4000; lower_frequency_limit: float = 20; filterbank_channel_count: int = "
              "40; dct_coefficient_count: int = 13",
     .infer = InferMfcc,
     .cpu = MfccCpu},
};

}  // namespace

std::span<const OpDef> AudioOps() { return kOps; }

}  // namespace tensorctl
