#include "kernels/common/fixed_point.h"

#include <array>
#include <bit>
#include <cmath>

namespace tensorctl {
namespace {

template <class T>
constexpr int kFractionBits = std::numeric_limits<T>::digits;
template <class T>
constexpr T kAlmostOne = std::numeric_limits<T>::max();

// A 16-bit constant is rounded from the 32-bit one.
template <class T>
constexpr T FixedConstant(double real, int integer_bits = 0) {
  const double scaled = real * static_cast<double>(int64_t{1} << (31 - integer_bits));
  const auto twice = static_cast<int64_t>(2 * scaled);
  return static_cast<T>(RoundingShift(RoundingShift(twice, 1), 31 - kFractionBits<T>));
}

template <class T>
T SaturatingShift(T x, int left) {
  return Saturated<T>(int64_t{x} << left);
}

// From -1/4 to 0: four terms of Taylor's series around -1/8.
template <class T>
T ExpNearZero(T argument) {
  constexpr T kAtCentre = FixedConstant<T>(0.8824969025845955);
  const auto x = static_cast<T>(argument + FixedConstant<T>(0.125));
  const T square = FractionProduct(x, x);
  const auto higher = static_cast<T>(RoundingShift(FractionProduct(square, square), 2) + FractionProduct(square, x));
  const auto terms = static_cast<T>(x + RoundingShift(FractionProduct(higher, FixedConstant<T>(1.0 / 3)) + square, 1));
  return Saturated<T>(int64_t{kAtCentre} + FractionProduct(kAtCentre, terms));
}

// Each bit of the whole quarters in the argument contributes a factor.
template <class T>
T FixedExp(T x, int integer_bits) {
  static constexpr std::array kFactors = {
      FixedConstant<T>(0.7788007830714049),    FixedConstant<T>(0.6065306597126334),
      FixedConstant<T>(0.36787944117144233),   FixedConstant<T>(0.1353352832366127),
      FixedConstant<T>(0.01831563888873418),   FixedConstant<T>(0.00033546262790251185),
      FixedConstant<T>(1.1253517471925912e-07)};
  if (x == 0) return kAlmostOne<T>;
  const int quarter_bit = kFractionBits<T> - integer_bits - 2;
  const int64_t quarter = int64_t{1} << quarter_bit;
  if (x < -128 * quarter) return 0;
  const int64_t rest = (x & (quarter - 1)) - quarter;
  T result = ExpNearZero(SaturatingShift(static_cast<T>(rest), integer_bits));
  const int64_t quarters = (rest - x) >> quarter_bit;
  for (size_t bit = 0; bit < kFactors.size(); ++bit) {
    if ((quarters >> bit & 1) != 0) result = FractionProduct(result, kFactors[bit]);
  }
  return result;
}

// 2 / (1 + x) with two integer bits, by three steps of Newton's method.
template <class T>
T TwoOverOnePlus(T x) {
  const auto half_sum = static_cast<T>(RoundingShift(int64_t{x} + kAlmostOne<T>, 1));
  auto guess =
      static_cast<T>(FixedConstant<T>(48.0 / 17, 2) + FractionProduct(half_sum, FixedConstant<T>(-32.0 / 17, 2)));
  for (int step = 0; step < 3; ++step) {
    const auto error = static_cast<T>(FixedConstant<T>(1, 2) - FractionProduct(half_sum, guess));
    guess = static_cast<T>(guess + SaturatingShift(FractionProduct(guess, error), 2));
  }
  return guess;
}

int16_t NegativeOf(int16_t x) { return x < 0 ? x : static_cast<int16_t>(-x); }

}  // namespace

Multiplier Multiplier::Of(double real) {
  if (std::isnan(real)) return {};
  int exponent = 0;
  int64_t mantissa = std::llround(std::frexp(std::clamp(real, -0x1p40, 0x1p40), &exponent) * 0x1p31);
  if (mantissa == int64_t{1} << 31) {
    mantissa /= 2;
    ++exponent;
  }
  return exponent < -31 ? Multiplier() : Multiplier{static_cast<int32_t>(mantissa), std::min(exponent, 30)};
}

int64_t RescaleWide(int64_t x, Multiplier by) {
  const int64_t product = x * std::min((int64_t{by.mantissa} + (1 << 15)) >> 16, int64_t{0x7fff});
  const int shift = std::max(15 - by.exponent, 1);
  return (product + (int64_t{1} << (shift - 1))) >> shift;
}

// Five steps of Newton's method with three integer bits, on x scaled by a power of 4.
Multiplier InverseSquareRoot(int32_t x) {
  if (x <= 1) return {kAlmostOne<int32_t>, 0};
  int shift = 11;
  for (; x >= 1 << 29; x /= 4) ++shift;
  const int pairs = (std::countl_zero(static_cast<uint32_t>(x)) - 1) / 2 - 1;
  shift -= pairs;
  const auto half = static_cast<int32_t>(RoundingShift((x << 2 * pairs) >> 1, 1));
  int32_t root = FixedConstant<int32_t>(1, 3);
  for (int step = 0; step < 5; ++step) {
    const int32_t cube = SaturatingShift(FractionProduct(FractionProduct(root, root), root), 6);
    root = SaturatingShift(FractionProduct(FixedConstant<int32_t>(1.5, 3), root) - FractionProduct(half, cube), 3);
  }
  root = FractionProduct(root, FixedConstant<int32_t>(0.7071067811865476));
  return shift < 0 ? Multiplier{root << -shift, 0} : Multiplier{root, -shift};
}

int32_t ExpOfNegative(int32_t x, int integer_bits) { return FixedExp(x, integer_bits); }

int32_t OneOverOnePlus(int32_t x) { return SaturatingShift(TwoOverOnePlus(x), 1); }

int16_t FixedLogistic(int16_t x, int integer_bits) {
  if (x == 0) return FixedConstant<int16_t>(0.5);
  const int16_t of_magnitude = SaturatingShift(TwoOverOnePlus(FixedExp(NegativeOf(x), integer_bits)), 1);
  return x > 0 ? of_magnitude : static_cast<int16_t>(kAlmostOne<int16_t> - of_magnitude);
}

int16_t FixedTanh(int16_t x, int integer_bits) {
  if (x == 0) return 0;
  const int16_t twice = TwoOverOnePlus(FixedExp(NegativeOf(x), integer_bits + 1));
  const int16_t magnitude = SaturatingShift(static_cast<int16_t>(twice - FixedConstant<int16_t>(1, 2)), 2);
  return x > 0 ? magnitude : static_cast<int16_t>(-magnitude);
}

}  // namespace tensorctl
