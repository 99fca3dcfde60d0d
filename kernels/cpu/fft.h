// The discrete Fourier transform of any length, in n log n.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>

namespace tensorctl::cpu {

// Holds tables and scratch memory, so each thread needs its own.
class Fft {
 public:
  explicit Fft(int64_t length);
  ~Fft();

  // `in` and `out` hold `length` values each and do not overlap.
  void Forward(const std::complex<double>* in, std::complex<double>* out);

  // The first length / 2 + 1 values of a real signal's spectrum, in about half the time. `out` still needs room for
  // all.
  void Forward(const double* in, std::complex<double>* out);

 private:
  struct Plan;
  std::unique_ptr<Plan> plan_;
};

}  // namespace tensorctl::cpu
