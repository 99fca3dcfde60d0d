// How kernels hold floats: a few neighbours in registers, and a tensor in memory. Arithmetic is always float32.
#pragma once

#include "kernels/gpu/portable.h"
#include "lib/base/half.h"

namespace tensorctl::gpu {

// Neighbouring floats that move in one instruction.
template <int kWidth>
struct alignas(4 * kWidth) Floats {
  float lane[kWidth];

  // Of `make(lane)`.
  template <class Make>
  TENSORCTL_PORTABLE static Floats Of(const Make& make) {
    Floats result;
    TENSORCTL_UNROLLED
    for (int j = 0; j < kWidth; ++j) result.lane[j] = make(j);
    return result;
  }
  TENSORCTL_PORTABLE static Floats Splat(float value) {
    return Of([value](int /*j*/) { return value; });
  }
  TENSORCTL_PORTABLE static Floats Load(const float* from) { return Aligned<Floats>(from); }
  TENSORCTL_PORTABLE void Store(float* to) const { Aligned<Floats>(to) = *this; }

  template <class Function>
  TENSORCTL_PORTABLE Floats Map(const Function& function) const {
    return Of([&](int j) { return function(lane[j]); });
  }
};

TENSORCTL_PORTABLE inline float FromHalf(uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  return static_cast<float>(std::bit_cast<Float16>(bits));
#endif
}

TENSORCTL_PORTABLE inline uint16_t ToHalf(float value) {
#ifdef __CUDA_ARCH__
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  return Float16(value).bits;
#endif
}

// A float32 tensor on the device, which may be stored as float16. All threads take the same side of that branch, so it
// costs next to nothing, and one kernel serves every mix of the two.
struct FloatArray {
  template <int kWidth>
  struct alignas(2 * kWidth) Halves {
    uint16_t lane[kWidth];
  };

  void* address = nullptr;
  bool is_half = false;

  TENSORCTL_PORTABLE explicit operator bool() const { return address != nullptr; }

  template <int kWidth>
  TENSORCTL_PORTABLE Floats<kWidth> Load(int index) const {
    if (!is_half) return Floats<kWidth>::Load(static_cast<float*>(address) + index);
    const Halves<kWidth> halves = Aligned<Halves<kWidth>>(static_cast<uint16_t*>(address) + index);
    return Floats<kWidth>::Of([&](int j) { return FromHalf(halves.lane[j]); });
  }

  template <int kWidth>
  TENSORCTL_PORTABLE void Store(int index, const Floats<kWidth>& values) const {
    if (!is_half) return values.Store(static_cast<float*>(address) + index);
    Halves<kWidth> halves;
    TENSORCTL_UNROLLED
    for (int j = 0; j < kWidth; ++j) halves.lane[j] = ToHalf(values.lane[j]);
    Aligned<Halves<kWidth>>(static_cast<uint16_t*>(address) + index) = halves;
  }

  TENSORCTL_PORTABLE float operator[](int index) const { return Load<1>(index).lane[0]; }
  TENSORCTL_PORTABLE void Set(int index, float value) const { Store(index, Floats<1>{value}); }
};

}  // namespace tensorctl::gpu
