// The Fourier transform of real signals of an even length, along the last axis and on all threads. The even and odd
// samples are the parts of one complex signal of half that length.
#pragma once

#include "kernels/cpu/fft.h"
#include "lib/base/tensor.h"

namespace tensorctl::cpu {

class RealFft {
 public:
  explicit RealFft(int64_t length);

  // A spectrum has length / 2 + 1 values. The input's lines may be longer than they need to be.
  void Forward(const Tensor& signals, Tensor& spectra) const;
  void Inverse(const Tensor& spectra, Tensor& signals) const;

 private:
  int64_t half_;
  Fft fft_;
  std::vector<std::complex<double>> roots_;  // Of the whole length, up to -1.
};

}  // namespace tensorctl::cpu
