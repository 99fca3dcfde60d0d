#include "kernels/cpu/simd/special.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/special.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector OnlyWhere(Mask holds, Vector value) { return IfThenElse(holds, value, Splat(kNan)); }

// erfinv(x) / x is smooth in w = -log(1 - x^2), and further out in its root, as Giles found.
HWY_INLINE Vector ErfInverse(Vector x, Vector one_minus_square) {
  const Vector w = hn::Neg(Log(one_minus_square));
  const Vector central =
      Polynomial(Sub(w, Splat(2.5F)), 2.85308062e-08F, 3.43730335e-07F, -3.52881375e-06F, -4.39681207e-06F,
                 0.000218602028F, -0.00125370745F, -0.00417770771F, 0.246640727F, 1.50140941F);
  const Vector tail =
      Polynomial(Sub(hn::Sqrt(w), Splat(3)), -0.000159777424F, 8.25194365e-05F, 0.0012922443F, -0.00365654286F,
                 0.00576554285F, -0.0076262434F, 0.00943503808F, 1.00167418F, 2.83297706F);
  return Mul(x, IfThenElse(hn::Lt(w, Splat(5)), central, OnlyWhere(hn::Lt(w, Splat(16.8F)), tail)));
}

// The asymptotic series at x + 4, and the recurrence back from there, which cancels near the root at 1.46.
HWY_INLINE Vector Digamma(Vector x) {
  const Vector one = Splat(1);
  const Vector far = Add(x, Splat(4));
  const Vector inverse = Div(one, far);
  const Vector square = Mul(inverse, inverse);
  Vector terms =
      MulAdd(square, Polynomial(square, -1.0F / 240, 1.0F / 252, -1.0F / 120, 1.0F / 12), Mul(inverse, Splat(0.5F)));
  TENSORCTL_UNROLL for (int i = 3; i >= 0; --i) terms = Add(terms, Div(one, Add(x, Splat(static_cast<float>(i)))));
  const Vector result = Sub(Log(far), terms);
  return OnlyWhere(hn::And(hn::Gt(x, Splat(0)), hn::Gt(Abs(result), Splat(0.5F))), result);
}

// exp(-|x|) I(x), which is the root of t = 4 / (|x| + 4) times what is smooth in t.
template <int kOrder>
HWY_INLINE Vector ScaledBesselI(Vector x) {
  const Vector t = Div(Splat(4), Add(Abs(x), Splat(4)));
  const Vector u = NegMulAdd(Abs(x), Mul(t, Splat(0.5F)), Splat(1));  // 2t - 1
  const Vector root = OnlyWhere(hn::Lt(Abs(x), Splat(1e30F)), hn::Sqrt(t));
  if constexpr (kOrder == 0) {
    return Mul(root, Polynomial(u, 0.00183852748F, 0.0012600884F, -0.0100190195F, -0.00567070923F, 0.0254231176F,
                                0.0105584187F, -0.0420278315F, -0.0106043773F, 0.0560390771F, 0.00958338818F,
                                -0.0734643886F, -0.0335142121F, 0.0906551509F, 0.170372585F, 0.17856769F, 0.165005489F,
                                0.173252119F, 0.292744915F));
  }
  return Mul(Mul(Mul(x, t), root),
             Polynomial(u, -0.000612726171F, 9.96707252e-05F, 0.00331944563F, -0.000882763068F, -0.00808380026F,
                        0.00337717329F, 0.0120825996F, -0.0079439693F, -0.0135658375F, 0.0139681398F, 0.0159025965F,
                        -0.0208419722F, -0.0310527253F, 0.0182145078F, 0.0908989606F, 0.142547172F, 0.156177592F,
                        0.126395933F));
}

HWY_INLINE Vector Unscaled(Vector x, Vector scaled) {
  return OnlyWhere(hn::Lt(Abs(x), Splat(88)), Mul(BoundedExp(Abs(x)), scaled));
}

HWY_INLINE Vector EvaluateSpecial(SpecialFunction function, Vector x) {
  using enum SpecialFunction;
  const Vector one = Splat(1);
  switch (function) {
    case kErfinv:
      return ErfInverse(x, Mul(Sub(one, x), Add(one, x)));
    case kNdtri:
      return Mul(ErfInverse(MulAdd(x, Splat(2), Splat(-1)), Mul(Sub(one, x), Mul(x, Splat(4)))),
                 Splat(std::numbers::sqrt2_v<float>));
    case kDigamma:
      return Digamma(x);
    case kBesselI0:
      return Unscaled(x, ScaledBesselI<0>(x));
    case kBesselI0e:
      return ScaledBesselI<0>(x);
    case kBesselI1:
      return Unscaled(x, ScaledBesselI<1>(x));
    case kBesselI1e:
      return ScaledBesselI<1>(x);
    default:
      return Splat(kNan);
  }
}

}  // namespace

void RunSpecial(SpecialFunction function, const float* in, float* out, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes)
    Store(EvaluateSpecial(function, Load(in + i, count - i)), out + i, count - i);
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

void EvaluateWhereAccurate(SpecialFunction function, const float* in, float* out, int64_t count) {
  TENSORCTL_DISPATCH(RunSpecial)(function, in, out, count);
}

}  // namespace tensorctl::cpu
#endif
