// Vectors of 32-bit integers. Highway includes it once per target, hence the toggling guard.
#if defined(TENSORCTL_SIMD_WORDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORCTL_SIMD_WORDS_INL_H
#undef TENSORCTL_SIMD_WORDS_INL_H
#else
#define TENSORCTL_SIMD_WORDS_INL_H
#endif

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {

using Int32s = hn::Rebind<int32_t, Floats>;
using Words = hn::Vec<Int32s>;

HWY_INLINE Words SplatWord(int32_t value) { return hn::Set(Int32s(), value); }
HWY_INLINE Words LoadWords(const int32_t* from) { return hn::LoadU(Int32s(), from); }
HWY_INLINE void StoreWords(Words value, int32_t* to) { hn::StoreU(value, Int32s(), to); }

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
