#include "kernels/cpu/fft.h"

#include <numbers>

#include "kernels/cpu/real_fft.h"
#include "tests/kernels/on_each_target.h"

namespace tensorctl::cpu {
namespace {

using SimdFft = OnEachTarget;

// Powers of each radix, mixtures of them, and lengths with large primes, which go Bluestein's way.
TEST_P(SimdFft, AnyLengthGivesTheSumsOfTheDefinition) {
  for (const int64_t length : {1, 2, 3, 4, 5, 7, 8, 12, 25, 27, 30, 64, 97, 128, 202, 400}) {
    const Fft fft(length);
    for (const int64_t count : {int64_t{1}, int64_t{3}, fft.BatchSize()}) {
      const Tensor parts = random_.Floats({count, length, 2});
      const auto value = [&](int64_t signal, int64_t k) {
        const float* pair = parts.data<float>() + 2 * (signal * length + k);
        return std::complex<double>(pair[0], pair[1]);
      };
      FftBatch batch(fft, count);
      for (int64_t i = 0; i < count * length; ++i) batch.Set(i / length, i % length, value(i / length, i % length));
      batch.Forward();
      for (int sample = 0; sample < 20; ++sample) {
        const int64_t signal = random_.Between(0, count - 1);
        const int64_t bin = random_.Between(0, length - 1);
        const double step = -2 * std::numbers::pi / static_cast<double>(length);
        std::complex<double> want;
        for (int64_t k = 0; k < length; ++k)
          want += value(signal, k) * std::polar(1.0, step * static_cast<double>(k * bin % length));
        ASSERT_LT(std::abs(batch.Get(signal, bin) - want), 1e-12) << count << " of length " << length;
      }
    }
  }
}

TEST_P(SimdFft, ARealSignalTakesHalfTheLengthAndComesBack) {
  for (const int64_t length : {2, 4, 6, 16, 50, 194}) {
    const RealFft fft(length);
    const Tensor signals = random_.Floats({35, length});
    Tensor spectra(DType::kComplex128, {35, length / 2 + 1});
    fft.Forward(signals, spectra);
    for (int64_t bin = 0; bin <= length / 2; ++bin) {
      std::complex<double> want;
      for (int64_t k = 0; k < length; ++k)
        want += double{signals.data<float>()[34 * length + k]} * RootOfUnity(k * bin % length, length);
      ASSERT_LT(std::abs(spectra.data<std::complex<double>>()[34 * spectra.dim(1) + bin] - want), 1e-12) << length;
    }
    // No real signal has these parts, and TensorFlow ignores them.
    for (const int64_t bin : {int64_t{0}, length / 2}) spectra.mutable_data<std::complex<double>>()[bin].imag(3);
    Tensor back(DType::kFloat32, signals.shape());
    fft.Inverse(spectra, back);
    EXPECT_TRUE(Close(back, signals, 1e-7F)) << length;
  }
}

TENSORCTL_TEST_ON_EACH_TARGET(SimdFft);

}  // namespace
}  // namespace tensorctl::cpu
