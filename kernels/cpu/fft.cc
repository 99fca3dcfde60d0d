// Eigen's transform takes time in proportion to the length's prime factors. A length with a large one goes
// through Bluestein's identity, which turns the transform into a convolution of any convenient length.
#include "kernels/cpu/fft.h"

#include <bit>
#include <numbers>
#include <unsupported/Eigen/FFT>
#include <vector>

#include "lib/base/error.h"

namespace tensorctl::cpu {
namespace {

using Complex = std::complex<double>;

bool HasLargeFactor(int64_t length) {
  constexpr int64_t kLargestDirect = 31;
  for (int64_t factor = 2; factor <= kLargestDirect; ++factor) {
    while (length > 1 && length % factor == 0) length /= factor;
  }
  return length > 1;
}

}  // namespace

struct Fft::Plan {
  int64_t length = 0;
  Eigen::FFT<double> engine;
  // Only for Bluestein's way.
  std::vector<Complex> chirp;
  std::vector<Complex> chirp_spectrum;
  std::vector<Complex> signal;
  std::vector<Complex> spectrum;
};

Fft::Fft(int64_t length) : plan_(std::make_unique<Plan>()) {
  Require(length < int64_t{1} << 29, "a transform of length {} is past the limit of 2^29", length);
  Plan& plan = *plan_;
  plan.length = length;
  plan.engine.SetFlag(Eigen::FFT<double>::HalfSpectrum);
  if (!HasLargeFactor(length)) return;
  const size_t padded = std::bit_ceil(static_cast<size_t>(2 * length - 1));
  plan.signal.resize(padded);
  plan.spectrum.resize(padded);
  plan.chirp_spectrum.resize(padded);
  for (int64_t k = 0; k < length; ++k) {
    plan.chirp.push_back(
        std::polar(1.0, -std::numbers::pi * static_cast<double>(k * k % (2 * length)) / static_cast<double>(length)));
    plan.signal[k] = plan.signal[(padded - k) % padded] = std::conj(plan.chirp[k]);
  }
  plan.engine.fwd(plan.chirp_spectrum.data(), plan.signal.data(), std::ssize(plan.signal));
}

Fft::~Fft() = default;

void Fft::Forward(const Complex* in, Complex* out) {
  Plan& plan = *plan_;
  if (plan.length <= 1) {
    std::copy_n(in, plan.length, out);
    return;
  }
  if (plan.chirp.empty()) return plan.engine.fwd(out, in, plan.length);
  const int64_t padded = std::ssize(plan.signal);
  for (int64_t k = 0; k < padded; ++k) plan.signal[k] = k < plan.length ? in[k] * plan.chirp[k] : 0;
  plan.engine.fwd(plan.spectrum.data(), plan.signal.data(), padded);
  for (int64_t k = 0; k < padded; ++k) plan.spectrum[k] *= plan.chirp_spectrum[k];
  plan.engine.inv(plan.signal.data(), plan.spectrum.data(), padded);
  for (int64_t k = 0; k < plan.length; ++k) out[k] = plan.signal[k] * plan.chirp[k];
}

void Fft::Forward(const double* in, Complex* out) {
  Plan& plan = *plan_;
  if (plan.length > 1 && plan.chirp.empty()) return plan.engine.fwd(out, in, plan.length);
  Forward(std::vector<Complex>(in, in + plan.length).data(), out);
}

}  // namespace tensorctl::cpu
