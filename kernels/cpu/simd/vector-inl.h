// What the SIMD kernels share. Highway includes it once per target, hence the toggling guard.
#if defined(TENSORCTL_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORCTL_SIMD_VECTOR_INL_H
#undef TENSORCTL_SIMD_VECTOR_INL_H
#else
#define TENSORCTL_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/prefetch.h"
#include "kernels/cpu/simd/targets.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#undef TENSORCTL_UNROLL
#define TENSORCTL_UNROLL _Pragma("GCC unroll 32")
// For a lambda that takes or gives vectors.
#undef TENSORCTL_INLINED
#define TENSORCTL_INLINED HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kMostLanes>;
using Vector = hn::Vec<Floats>;
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(Floats()));
inline constexpr int kLineFloats = 16;  // Of the caches.
// Across a GEMM's panel. Six rows of sums then take 24 of 32 registers, or 12 of AVX2's 16.
inline constexpr int kPanelVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;

HWY_INLINE Vector Splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector Load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void Store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }

// These touch only the first `count` floats, if that is less than a vector. Lanes past them load as zero.
HWY_INLINE Vector Load(const float* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return Load(from);
#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_AVX2
  float lanes[kLanes] = {};
  std::memcpy(lanes, from, count * sizeof(float));
  return Load(lanes);
#else
  return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
#endif
}

// From any address, such as one in a mapped file.
HWY_INLINE Vector LoadUnaligned(const std::byte* from, int64_t count) {
  Vector value = Splat(0);
  if (kLanes == 1 || HWY_LIKELY(count >= kLanes)) {
    std::memcpy(static_cast<void*>(&value), from, sizeof(value));
    return value;
  }
  float lanes[kLanes] = {};
  std::memcpy(lanes, from, count * sizeof(float));
  return Load(lanes);
}

HWY_INLINE void Store(Vector value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return Store(value, to);
#if HWY_TARGET == HWY_AVX2
  // Its masked store is very slow on AMD's processors.
  const hn::Half<Floats> half;
  auto rest = hn::LowerHalf(value);
  if ((count & 4) != 0) {
    hn::StoreU(rest, half, to);
    rest = hn::UpperHalf(half, value);
  }
  if ((count & 2) != 0) {
    hn::StoreU(hn::LowerHalf(rest), hn::Half<decltype(half)>(), to + (count & 4));
    rest = hn::Shuffle1032(rest);
  }
  if ((count & 1) != 0) to[count - 1] = hn::GetLane(rest);
#elif HWY_MEM_OPS_MIGHT_FAULT
  float lanes[kLanes];
  Store(value, lanes);
  std::memcpy(to, lanes, count * sizeof(float));
#else
  hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), to);
#endif
}

// A NaN in `value` stays one. x86 returns its second operand then, but Highway's other targets return the number.
#if !HWY_ARCH_X86 || HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
HWY_INLINE Vector AtLeast(Vector low, Vector value) { return hn::IfThenElse(hn::Gt(low, value), low, value); }
HWY_INLINE Vector AtMost(Vector high, Vector value) { return hn::IfThenElse(hn::Lt(high, value), high, value); }
#else
HWY_INLINE Vector AtLeast(Vector low, Vector value) { return hn::Max(low, value); }
HWY_INLINE Vector AtMost(Vector high, Vector value) { return hn::Min(high, value); }
#endif
HWY_INLINE Vector Clamp(Vector value, Vector low, Vector high) { return AtMost(high, AtLeast(low, value)); }
HWY_INLINE Vector MaxOrNan(Vector a, Vector b) { return hn::IfThenElse(hn::IsNaN(a), a, AtLeast(a, b)); }
HWY_INLINE Vector MinOrNan(Vector a, Vector b) { return hn::IfThenElse(hn::IsNaN(a), a, AtMost(a, b)); }

// `value` in the lanes that hold one of `count` floats, and `filler` in the rest.
HWY_INLINE Vector Within(int64_t count, Vector value, Vector filler) {
  return count >= kLanes ? value : hn::IfThenElse(hn::FirstN(Floats(), count), value, filler);
}

HWY_INLINE float Total(Vector sums) { return hn::GetLane(hn::SumOfLanes(Floats(), sums)); }

// Asks for what finishing a row will touch, so that it arrives while the sums are made.
HWY_INLINE void PrefetchResults(const Destination& out, int columns) {
  TENSORCTL_UNROLL for (int column = 0; column < columns; column += kLineFloats) {
    PrefetchForWriting(out.data + column);
    if (out.residual != nullptr) __builtin_prefetch(out.residual + column);
  }
}

// All of an epilogue but its activation, for one vector of columns.
class Finisher {
 public:
  HWY_INLINE Finisher(const Destination& out, int64_t column)
      : scale_(Load(out.epilogue->scale.data() + out.first_column + column)),
        bias_(Load(out.epilogue->bias.data() + out.first_column + column)),
        low_(Splat(out.epilogue->low)),
        high_(Splat(out.epilogue->high)),
        data_(out.data + column),
        residual_(out.residual != nullptr && !out.epilogue->has_late_residual ? out.residual + column : nullptr) {}

  HWY_INLINE void Write(Vector sum, int64_t offset, int64_t count) const {
    Vector value = hn::MulAdd(sum, scale_, bias_);
    if (residual_ != nullptr) value = hn::Add(value, Load(residual_ + offset, count));
    Store(Clamp(value, low_, high_), data_ + offset, count);
  }

  // The same for one row of whole vectors, which stays in registers.
  template <int kVectors>
  static HWY_INLINE void FinishRow(const Destination& out, Vector (&sums)[kVectors]) {
    const Epilogue& epilogue = *out.epilogue;
    const float* const scale = epilogue.scale.data() + out.first_column;
    const float* const bias = epilogue.bias.data() + out.first_column;
    TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] =
        hn::MulAdd(sums[v], Load(scale + v * kLanes), Load(bias + v * kLanes));
    if (out.residual != nullptr && !epilogue.has_late_residual) {
      TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = hn::Add(sums[v], Load(out.residual + v * kLanes));
    }
    const Vector low = Splat(epilogue.low);
    const Vector high = Splat(epilogue.high);
    TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = Clamp(sums[v], low, high);
  }

 private:
  Vector scale_;
  Vector bias_;
  Vector low_;
  Vector high_;
  float* data_;
  const float* residual_;
};

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
