// The epilogue of an integer matmul or convolution: out = clamp(round((sum + bias) * scale) + zero point).
#pragma once

#include <vector>

#include "kernels/cpu/simd/rescaling.h"

namespace tensorctl::cpu {

// LiteRT's reference kernels have three ways to round.
enum class Rounding {
  kTwice,  // Rescale
  kOnce,   // To the nearest, with halves away from zero.
  kWide,   // RescaleWide
};

// Threads may share one.
class Requantizer {
 public:
  // There is a scale and a bias for each column. The result may also be int32.
  Requantizer(const std::vector<double>& scales, std::vector<int64_t> biases, Rounding rounding,
              const QuantizedResult& result);

  void Write(const SumBlock& block, std::byte* out) const;
  // For whole rows of wider sums.
  void Write(std::span<const int64_t> sums, std::byte* out) const;

 private:
  bool PrepareVectors();
  int32_t Requantize(int64_t sum, int64_t column) const;

  std::vector<double> scales_;
  std::vector<Multiplier> multipliers_;
  std::vector<int64_t> biases_;
  Rounding rounding_;
  QuantizedResult result_;
  ColumnScales vectors_;
  bool has_vectors_;
};

}  // namespace tensorctl::cpu
