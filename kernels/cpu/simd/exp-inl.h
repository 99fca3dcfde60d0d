// The exponential, on which many SIMD functions build. Highway includes it once per target, hence the toggling guard.
#if defined(TENSORCTL_SIMD_EXP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORCTL_SIMD_EXP_INL_H
#undef TENSORCTL_SIMD_EXP_INL_H
#else
#define TENSORCTL_SIMD_EXP_INL_H
#endif

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {

// The coefficients go from the highest power down.
template <class... Rest>
HWY_INLINE Vector Polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = Splat(highest);
  ((sum = hn::MulAdd(sum, x, Splat(rest))), ...);
  return sum;
}

// exp(r) - 1 for |r| <= ln(2) / 2, by Taylor's series.
HWY_INLINE Vector SmallExpm1(Vector r) {
  return hn::MulAdd(hn::Mul(r, r), Polynomial(r, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F), r);
}

// exp(r) in the same range, by the polynomial of this degree with the least relative error, 1e-7.
HWY_INLINE Vector SmallExp(Vector r) {
  return Polynomial(r, 0.0082902294F, 0.0418983901F, 0.166676401F, 0.499991461F, 0.999999705F, 1.0F);
}

// x = n ln(2) + r. Sets `power` to 2^n, for n from -127 (giving 0) to 128 (infinity), and returns r.
HWY_INLINE Vector ReduceByLn2(Vector x, Vector& power) {
  // Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias added.
  const Vector magic = Splat(0x1.8p23F + 127);
  const Vector shifted = hn::MulAdd(x, Splat(1.44269504F), magic);
  const Vector n = hn::Sub(shifted, magic);
  const hn::RebindToUnsigned<Floats> bits;
  power = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
  return hn::MulAdd(n, Splat(2.12194440e-4F), hn::MulAdd(n, Splat(-0.693359375F), x));
}

// For uses where it does not matter that results past 2^127 stay there.
HWY_INLINE Vector BoundedExp(Vector x) {
  Vector power;
  const Vector r = ReduceByLn2(Clamp(x, Splat(-88.0F), Splat(88.0F)), power);
  return hn::MulAdd(SmallExpm1(r), power, power);
}

// 2^t for t up to 128, in half the steps of BoundedExp. Whoever scales an argument for it rounds that once more.
HWY_INLINE Vector Exp2(Vector t) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // Highway has neither instruction. The first gives t - floor(t), and the second multiplies by 2^floor(t).
  const Vector fraction{_mm512_reduce_ps(t.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  const Vector power =
      Polynomial(fraction, 0.00186713005F, 0.00901703071F, 0.0557999127F, 0.240164444F, 0.693151295F, 1.0F);
  return Vector{_mm512_maskz_scalef_ps(0xFFFF, power.raw, t.raw)};
#else
  const Vector magic = Splat(0x1.8p23F + 127);
  const Vector bounded = Clamp(t, Splat(-127), Splat(128));
  const Vector shifted = hn::Add(bounded, magic);
  const Vector fraction = hn::Sub(bounded, hn::Sub(shifted, magic));
  const Vector power =
      Polynomial(fraction, 0.00132647273F, 0.00967151299F, 0.0555073358F, 0.240222424F, 0.693147004F, 1.0F);
  const hn::RebindToUnsigned<Floats> bits;
  return hn::Mul(power, hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(bits, shifted))));
#endif
}

inline constexpr float kLog2OfE = 1.44269504F;

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
