// The discrete Fourier transform of any length, in n log n and in double precision.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/butterflies.h"
#include "lib/base/function_ref.h"

namespace tensorctl::cpu {

// exp(-2 pi i k / n), exact at the quarter turns.
std::complex<double> RootOfUnity(int64_t k, int64_t n);

class FftBatch;

// The tables for one length. Threads may share them.
class Fft {
 public:
  static constexpr int64_t kLargestBatch = 32;

  explicit Fft(int64_t length);

  // How many signals a batch should have: enough to fill the vectors, if they still fit the cache.
  int64_t BatchSize() const;
  // Calls visit(batch, its first signal, its count) on all threads. `moving_cycles` is what setting and getting a value
  // take.
  void ForEachBatch(int64_t signals, double moving_cycles, FunctionRef<void(FftBatch&, int64_t, int64_t)> visit) const;

 private:
  friend class FftBatch;

  int64_t length_;
  int64_t padded_;  // The length that is really transformed.
  std::vector<int> radices_;
  std::vector<std::complex<double>> roots_;  // Of unity, all `padded_` of them.
  // Only for Bluestein's way.
  std::vector<std::complex<double>> chirp_;
  std::vector<std::complex<double>> chirp_spectrum_;
};

// Some signals that are transformed together, in scratch memory and on the calling thread.
class FftBatch {
 public:
  FftBatch(const Fft& fft, int64_t count);

  void Set(int64_t signal, int64_t k, std::complex<double> value) const {
    values_.real[k * count_ + signal] = value.real();
    values_.imag[k * count_ + signal] = value.imag();
  }
  std::complex<double> Get(int64_t signal, int64_t k) const {
    return {values_.real[k * count_ + signal], values_.imag[k * count_ + signal]};
  }

  // All values of all signals must have been set.
  void Forward();

 private:
  friend class Fft;

  void RunStages();
  // The first values become their conjugates, if asked, and then their products with `factors`.
  void Multiply(const std::vector<std::complex<double>>& factors, bool conjugates) const;

  const Fft& fft_;
  int64_t count_;
  Scratch room_;
  SplitComplex values_;
  SplitComplex spare_;
};

}  // namespace tensorctl::cpu
