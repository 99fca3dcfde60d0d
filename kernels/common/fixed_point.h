// The fixed-point arithmetic of quantized networks, which LiteRT and TFLite Micro take from gemmlowp. Each function
// gives their bits. A number "with n integer bits" has a sign, and the rest of its 16 or 32 bits as a fraction.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace tensorctl {

// mantissa * 2^(exponent - 31), where the mantissa is 0 or has a magnitude from 2^30 on.
struct Multiplier {
  int32_t mantissa = 0;
  int exponent = 0;

  // One under 2^-32 is zero, and the exponent stops at 30.
  static Multiplier Of(double real);

  int left_shift() const { return std::max(exponent, 0); }
  int right_shift() const { return std::max(-exponent, 0); }
};

template <class T>
constexpr T Saturated(int64_t x) {
  return static_cast<T>(std::clamp<int64_t>(x, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()));
}

// The product of two fractions, with halves rounded up.
template <class T>
constexpr T FractionProduct(T a, T b) {
  constexpr int kBits = std::numeric_limits<T>::digits;
  return Saturated<T>((int64_t{a} * b + (int64_t{1} << (kBits - 1))) >> kBits);
}

// x / 2^shift, with halves rounded away from zero.
constexpr int64_t RoundingShift(int64_t x, int shift) {
  return shift == 0 ? x : (x + (int64_t{1} << (shift - 1)) - (x < 0 ? 1 : 0)) >> shift;
}

// Rounds twice: after the product, and after the shift.
inline int32_t Rescale(int32_t x, Multiplier by) {
  return static_cast<int32_t>(RoundingShift(FractionProduct(x << by.left_shift(), by.mantissa), by.right_shift()));
}

// For the 48-bit sums of 16-bit layers. Only 15 bits of the mantissa count.
int64_t RescaleWide(int64_t x, Multiplier by);

// Of a positive integer.
Multiplier InverseSquareRoot(int32_t x);

// These give fractions. Their arguments have `integer_bits`, or else are fractions too.
int32_t ExpOfNegative(int32_t x, int integer_bits);
int32_t OneOverOnePlus(int32_t x);
int16_t FixedLogistic(int16_t x, int integer_bits);
int16_t FixedTanh(int16_t x, int integer_bits);

}  // namespace tensorctl
