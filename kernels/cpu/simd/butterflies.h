// One stage of Stockham's FFT, on the calling thread. Vectors run along values that share a twiddle factor: those of
// the signals that are interleaved, and after each stage those of `radix` times as many partial transforms.
#pragma once

#include <complex>
#include <cstdint>

namespace tensorctl::cpu {

inline constexpr int kLargestRadix = 31;

struct SplitComplex {
  double* real = nullptr;
  double* imag = nullptr;
};

// to[p][k][run] = root^(p k) * the DFT over j of from[j][p][run], for j and k below `radix` and p below `groups`.
struct FftStage {
  SplitComplex from;
  SplitComplex to;
  int radix;
  int64_t groups;
  int64_t run;
  const std::complex<double>* roots;  // Each `root_step`th is a power of the root of order radix * groups.
  int64_t root_step;
};

void RunButterflies(const FftStage& stage);

}  // namespace tensorctl::cpu
