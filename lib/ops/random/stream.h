// Where a random op's Philox stream starts, and the first steps from its bits to numbers.
#pragma once

#include <bit>
#include <cmath>
#include <numbers>

#include "lib/ops/op.h"
#include "lib/ops/random/philox.h"

namespace tensorctl {

// The variant of a random op.
enum Seeding {
  kSeedAttrs,  // The stream goes on from run to run.
  kSeedInput,
  kKeyAndCounter,
};

inline constexpr uint32_t kDraws = kStateful | kRandom;

inline constexpr int32_t kPhiloxAlgorithm = 1;
// TensorFlow sets this much of the stream aside for each element, however little it uses.
inline constexpr uint64_t kReserve = 256;

void RequirePhilox(const Tensor& algorithm);
void RequireSeedShape(const InferContext& c, int i);
void CheckSeeding(const InferContext& c);
void InferSamples(InferContext& c);  // Input 0 spells the shape.

Philox FromSeed(const Tensor& seed);

class StreamSource {
 public:
  explicit StreamSource(const PrepareContext& c);

  // A stateful op's next call starts `blocks` further on.
  Philox Take(const RunContext& r, uint64_t blocks) const;

 private:
  int seeding_;
  std::string name_;
  int input_ = 0;
  Philox start_{0, 0, 0};
};

inline uint64_t Joined(uint32_t low, uint32_t high) { return low | uint64_t{high} << 32; }

// In [0, 1): random fraction bits under the exponent of 1.
template <class T>
T Uniform(PhiloxWords& words) {
  const uint32_t word = words();
  if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(Joined(words(), 0x3ff00000 | (word & 0xfffff))) - 1;
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(0x3f800000 | (word & 0x7fffff)) - 1;
  } else {
    constexpr int kFractionBits = std::is_same_v<T, Float16> ? 10 : 7;
    return T(static_cast<float>(word % (1 << kFractionBits)) / (1 << kFractionBits));
  }
}

// The Box-Muller transform.
template <class T>
std::array<T, 2> NormalPair(PhiloxWords& words) {
  const T radius = std::sqrt(-2 * std::log(std::max(Uniform<T>(words), static_cast<T>(1e-7))));
  const auto angle = static_cast<T>(2 * std::numbers::pi * Uniform<T>(words));
  return {std::sin(angle) * radius, std::cos(angle) * radius};
}

}  // namespace tensorctl
