#include "kernels/cpu/real_fft.h"

#include "lib/base/dispatch.h"

namespace tensorctl::cpu {
namespace {

using Complex = std::complex<double>;

constexpr double kMovingCycles = 8;  // With the unmixing.

// Twice a bin of the real signal, from that of the complex one and its mirror image. With those two conjugated,
// it goes the other way.
[[gnu::always_inline]] inline Complex Unmix(Complex bin, Complex mirror, Complex root) {
  const double odd_real = bin.real() - mirror.real();
  const double odd_imag = bin.imag() + mirror.imag();
  return {bin.real() + mirror.real() + root.imag() * odd_real + root.real() * odd_imag,
          bin.imag() - mirror.imag() + root.imag() * odd_imag - root.real() * odd_real};
}

}  // namespace

RealFft::RealFft(int64_t length) : half_(length / 2), fft_(half_) {
  for (int64_t k = 0; k <= half_; ++k) roots_.push_back(RootOfUnity(k, length));
}

void RealFft::Forward(const Tensor& signals, Tensor& spectra) const {
  const int64_t stride = signals.dim(-1);
  fft_.ForEachBatch(spectra.size() / (half_ + 1), kMovingCycles, [&](FftBatch& batch, int64_t first, int64_t count) {
    Dispatch<kFloats>(signals.dtype(), [&]<class T>() {
      const T* from = signals.data<T>() + first * stride;
      for (int64_t k = 0; k < half_; ++k, from += 2) {
        for (int64_t i = 0; i < count; ++i) batch.Set(i, k, {from[i * stride], from[i * stride + 1]});
      }
    });
    batch.Forward();
    Dispatch<kComplexes>(spectra.dtype(), [&]<class T>() {
      T* const to = spectra.mutable_data<T>() + first * (half_ + 1);
      for (int64_t k = 0; k <= half_; ++k) {
        const int64_t bin = k == half_ ? 0 : k;
        const int64_t mirror = k == 0 ? 0 : half_ - k;
        for (int64_t i = 0; i < count; ++i)
          to[i * (half_ + 1) + k] = T(0.5 * Unmix(batch.Get(i, bin), batch.Get(i, mirror), roots_[k]));
      }
    });
  });
}

// The inverse is the forward transform between two conjugations.
void RealFft::Inverse(const Tensor& spectra, Tensor& signals) const {
  const int64_t stride = spectra.dim(-1);
  const double scale = 0.5 / static_cast<double>(half_);
  fft_.ForEachBatch(signals.size() / (2 * half_), kMovingCycles, [&](FftBatch& batch, int64_t first, int64_t count) {
    Dispatch<kComplexes>(spectra.dtype(), [&]<class T>() {
      const T* const from = spectra.data<T>() + first * stride;
      for (int64_t i = 0; i < count; ++i)
        batch.Set(i, 0, Unmix(from[i * stride].real(), from[i * stride + half_].real(), 1));
      for (int64_t k = 1; k < half_; ++k) {
        for (int64_t i = 0; i < count; ++i)
          batch.Set(i, k, Unmix(std::conj(from[i * stride + k]), std::conj(from[i * stride + half_ - k]), roots_[k]));
      }
    });
    batch.Forward();
    Dispatch<kFloats>(signals.dtype(), [&]<class T>() {
      T* to = signals.mutable_data<T>() + first * 2 * half_;
      for (int64_t i = 0; i < count; ++i) {
        for (int64_t k = 0; k < half_; ++k) {
          *to++ = static_cast<T>(scale * batch.Get(i, k).real());
          *to++ = static_cast<T>(-scale * batch.Get(i, k).imag());
        }
      }
    });
  });
}

}  // namespace tensorctl::cpu
