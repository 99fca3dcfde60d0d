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
    // Below 2^-14. Floats near 0.5 are 2^-24 apart, as subnormal halves are.
    const uint32_t small =
        std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    const uint32_t normal = (magnitude - kExponentShift + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t large = Pick(magnitude > 0x7f800000, 0x7e00, 0x7c00);  // 2^16 and up.
    bits = Pick(magnitude >= 0x47800000, large, Pick(magnitude < 0x38800000, small, normal)) | (wide >> 16 & 0x8000);
  }

  explicit operator float() const {
    const int32_t magnitude = bits & 0x7fff;
    const uint32_t normal = ((magnitude << 13) + kExponentShift) | Pick(magnitude >= 0x7c00, 0x7f800000, 0);
    const auto small = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(Pick(magnitude < 0x400, small, normal) | static_cast<uint32_t>(bits & 0x8000) << 16);
  }

 private:
  static constexpr uint32_t kExponentShift = (127 - 15) << 23;

  // With no branch, so that loops of conversions are vectorized.
  static uint32_t Pick(bool condition, uint32_t if_true, uint32_t if_false) {
    return if_false ^ ((if_true ^ if_false) & -static_cast<uint32_t>(condition));
  }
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
