// The two 16-bit float types, for storage only: arithmetic happens in float32. Narrowing rounds to
// the nearest value, ties to even.
#pragma once

#include <bit>
#include <cstdint>

namespace tensorctl {

// IEEE binary16: 1 sign bit, 5 of exponent, 10 of fraction.
struct Float16 {
  uint16_t bits = 0;

  Float16() = default;
  explicit Float16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = wide & 0x7fffffff;
    if (magnitude > 0x7f800000) {
      bits = 0x7e00;
    } else if (magnitude >= 0x47800000) {  // 2^16 and up.
      bits = 0x7c00;
    } else if (magnitude < 0x38800000) {  // Below 2^-14. Floats near 0.5 are 2^-24 apart, as subnormal halves are.
      bits = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    } else {
      bits = (magnitude - kExponentShift + 0xfff + (magnitude >> 13 & 1)) >> 13;
    }
    bits |= wide >> 16 & 0x8000;
  }

  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7fff;
    uint32_t wide = (magnitude << 13) + kExponentShift;
    if (magnitude >= 0x7c00) wide |= 0x7f800000;
    if (magnitude < 0x400) wide = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(wide | static_cast<uint32_t>(bits & 0x8000) << 16);
  }

 private:
  static constexpr uint32_t kExponentShift = (127 - 15) << 23;
};

// The upper half of a float32.
struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    bits = is_nan ? wide >> 16 | 0x40 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }

  explicit operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
};

}  // namespace tensorctl
