// Elementary functions of float32 vectors. They keep NaN and the infinities. Polynomials that are not said to be a
// series are those with the least greatest error. Highway includes this once per target, hence the toggling guard.
#if defined(TENSORCTL_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORCTL_SIMD_MATH_INL_H
#undef TENSORCTL_SIMD_MATH_INL_H
#else
#define TENSORCTL_SIMD_MATH_INL_H
#endif

#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/cpu/simd/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {

using hn::Abs;
using hn::Add;
using hn::Div;
using hn::IfThenElse;
using hn::Mul;
using hn::MulAdd;
using hn::NegMulAdd;
using hn::Sub;
using Mask = hn::Mask<Floats>;
using Ints = hn::RebindToSigned<Floats>;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kLn2 = std::numbers::ln2_v<float>;
inline constexpr float kPi = std::numbers::pi_v<float>;

// Has the C library compute the lanes that a fast formula does not cover.
template <class Function>
HWY_NOINLINE Vector RedoLanes(Vector is_rare, Vector result, Vector x, Vector y, Function function) {
  float lanes[4][kLanes];
  Store(is_rare, lanes[0]);
  Store(result, lanes[1]);
  Store(x, lanes[2]);
  Store(y, lanes[3]);
  for (int i = 0; i < kLanes; ++i) {
    if (lanes[0][i] != 0) lanes[1][i] = function(lanes[2][i], lanes[3][i]);
  }
  return Load(lanes[1]);
}

template <class Function>
HWY_INLINE Vector UnlessRare(Mask is_rare, Vector result, Vector x, Vector y, Function function) {
  if (HWY_LIKELY(hn::AllFalse(Floats(), is_rare))) return result;
  return RedoLanes(hn::IfThenElseZero(is_rare, Splat(1)), result, x, y, function);
}

HWY_INLINE Vector Exp(Vector x) {
  const auto is_large = hn::Gt(x, Splat(64));
  const Vector result = BoundedExp(hn::IfThenElse(is_large, Sub(x, Splat(32)), x));
  return hn::IfThenElse(is_large, Mul(result, Splat(7.89629602e13F)), result);  // exp(32)
}

HWY_INLINE Vector BoundedExpm1(Vector x) {
  Vector power;
  const Vector r = ReduceByLn2(Clamp(x, Splat(-20.0F), Splat(20.0F)), power);
  return MulAdd(SmallExpm1(r), power, Sub(power, Splat(1)));
}

HWY_INLINE Vector Tanh(Vector x) {
  const Vector grown = BoundedExpm1(Add(hn::Abs(x), hn::Abs(x)));
  return hn::CopySign(Div(grown, Add(grown, Splat(2))), x);
}

HWY_INLINE Vector Expm1(Vector x) { return IfThenElse(hn::Gt(x, Splat(20)), Exp(x), BoundedExpm1(x)); }

// x = 2^exponent * m, with m from sqrt(1/2) to sqrt(2), which it returns. For a positive, normal x.
HWY_INLINE Vector SplitExponent(Vector x, Vector& exponent) {
  const auto bits = hn::BitCast(Ints(), x);
  const auto power = hn::ShiftRight<23>(Sub(bits, hn::Set(Ints(), 0x3F3504F3)));
  exponent = hn::ConvertTo(Floats(), power);
  return hn::BitCast(Floats(), Sub(bits, hn::ShiftLeft<23>(power)));
}

// A subnormal x counts as zero.
HWY_INLINE Vector Log(Vector x) {
  Vector exponent;
  const Vector f = Sub(SplitExponent(x, exponent), Splat(1));
  const Vector rest = Polynomial(f, -0.0762185603F, 0.129044935F, -0.132429853F, 0.141818136F, -0.166090816F,
                                 0.200019747F, -0.250015825F, 0.333333254F, -0.499999881F);
  const Vector result = MulAdd(exponent, Splat(kLn2), MulAdd(Mul(f, f), rest, f));
  const Vector low = IfThenElse(hn::Lt(x, Splat(0)), Splat(kNan), Splat(-kInfinity));
  return IfThenElse(hn::Lt(x, Splat(std::numeric_limits<float>::min())), low,
                    IfThenElse(hn::Lt(x, Splat(kInfinity)), result, x));
}

// What 1 + x lost in rounding is added back, as the first term of its series.
HWY_INLINE Vector Log1p(Vector x) {
  const Vector sum = Add(x, Splat(1));
  const Vector lost = Div(Sub(x, Sub(sum, Splat(1))), sum);
  return Add(Log(sum), hn::IfThenZeroElse(hn::IsNaN(lost), lost));
}

// exp(|x|) / 2, which overflows later than exp(|x|) does.
HWY_INLINE Vector HalfExp(Vector x) {
  const Vector root = BoundedExp(Mul(Abs(x), Splat(0.5F)));
  return Mul(Mul(root, Splat(0.5F)), root);
}

HWY_INLINE Vector Sinh(Vector x) {
  const Vector grown = BoundedExpm1(Abs(x));
  const Vector near = Mul(Splat(0.5F), Add(grown, Div(grown, Add(grown, Splat(1)))));
  return hn::CopySign(IfThenElse(hn::Gt(Abs(x), Splat(20)), HalfExp(x), near), x);
}

HWY_INLINE Vector Cosh(Vector x) {
  const Vector half = HalfExp(x);
  return Add(half, Div(Splat(0.25F), half));
}

// log(1 + excess), or for a large `size` log(2 * size), where the excess would overflow.
HWY_INLINE Vector InverseHyperbolic(Vector size, Vector excess) {
  const Mask is_large = hn::Gt(size, Splat(0x1p30F));
  return Add(Log1p(IfThenElse(is_large, size, excess)), hn::IfThenElseZero(is_large, Splat(kLn2)));
}

HWY_INLINE Vector Asinh(Vector x) {
  const Vector square = Mul(x, x);
  const Vector excess = Add(Abs(x), Div(square, Add(Splat(1), hn::Sqrt(Add(square, Splat(1))))));
  return hn::CopySign(InverseHyperbolic(Abs(x), excess), x);
}

HWY_INLINE Vector Acosh(Vector x) {
  const Vector above = Sub(x, Splat(1));
  return InverseHyperbolic(x, MulAdd(hn::Sqrt(above), hn::Sqrt(Add(x, Splat(1))), above));
}

HWY_INLINE Vector Atanh(Vector x) {
  return hn::CopySign(Mul(Splat(0.5F), Log1p(Div(Add(Abs(x), Abs(x)), Sub(Splat(1), Abs(x))))), x);
}

// The sine and cosine of x - turns * pi / 2, which is within pi / 4 of zero.
struct Quadrant {
  static constexpr float kLargest = 8192;  // Up to here, `turns` times each 11-bit part of pi / 2 is exact.

  HWY_INLINE explicit Quadrant(Vector x) {
    const Vector magic = Splat(0x1.8p23F);
    const Vector shifted = MulAdd(x, Splat(2 / kPi), magic);
    turns = hn::BitCast(Ints(), shifted);
    const Vector n = Sub(shifted, magic);
    Vector r = NegMulAdd(n, Splat(0x1.fb4p-12F), NegMulAdd(n, Splat(0x1.92p0F), x));
    r = NegMulAdd(n, Splat(2.56334415e-12F), NegMulAdd(n, Splat(0x1.444p-24F), r));
    const Vector square = Mul(r, r);
    sine = MulAdd(Mul(r, square), Polynomial(square, -0.000195104483F, 0.00833212864F, -0.166666538F), r);
    cosine = Polynomial(square, 2.43817558e-05F, -0.00138866727F, 0.0416666195F, -0.5F, 1.0F);
  }

  // Of x + more * pi / 2.
  HWY_INLINE Vector Sine(int more) const {
    const auto all = Add(turns, hn::Set(Ints(), more));
    const Mask is_odd = hn::RebindMask(Floats(), hn::TestBit(all, hn::Set(Ints(), 1)));
    const Vector sign = hn::And(hn::BitCast(Floats(), hn::ShiftLeft<30>(all)), Splat(-0.0F));
    return hn::Xor(IfThenElse(is_odd, cosine, sine), sign);
  }

  hn::Vec<Ints> turns;  // In the low bits.
  Vector sine;
  Vector cosine;
};

HWY_INLINE Mask IsFarOut(Vector x) { return hn::Gt(Abs(x), Splat(Quadrant::kLargest)); }

HWY_INLINE Vector Sin(Vector x) {
  return UnlessRare(IsFarOut(x), Quadrant(x).Sine(0), x, x, [](float a, float /*b*/) { return std::sin(a); });
}

HWY_INLINE Vector Cos(Vector x) {
  return UnlessRare(IsFarOut(x), Quadrant(x).Sine(1), x, x, [](float a, float /*b*/) { return std::cos(a); });
}

HWY_INLINE Vector Tan(Vector x) {
  const Quadrant quadrant(x);
  return UnlessRare(IsFarOut(x), Div(quadrant.Sine(0), quadrant.Sine(1)), x, x,
                    [](float a, float /*b*/) { return std::tan(a); });
}

HWY_INLINE Vector Atan2(Vector y, Vector x) {
  const Mask is_steep = hn::Gt(Abs(y), Abs(x));
  const Vector ratio = Div(IfThenElse(is_steep, Abs(x), Abs(y)), IfThenElse(is_steep, Abs(y), Abs(x)));
  // Two zeros make an angle of 0, and two infinities one of pi / 4.
  const Vector slope =
      IfThenElse(hn::Eq(Abs(x), Abs(y)), hn::IfThenElseZero(hn::Gt(Abs(x), Splat(0)), Splat(1)), ratio);
  const Vector square = Mul(slope, slope);
  Vector angle = MulAdd(Mul(slope, square),
                        Polynomial(square, 0.00297458889F, -0.0165811777F, 0.0435535312F, -0.0758057758F, 0.106789403F,
                                   -0.142142087F, 0.199941367F, -0.333331674F),
                        slope);
  angle = IfThenElse(is_steep, Sub(Splat(kPi / 2), angle), angle);
  const Mask is_left = hn::Lt(hn::CopySign(Splat(1), x), Splat(0));
  return hn::CopySign(IfThenElse(is_left, Sub(Splat(kPi), angle), angle), y);
}

HWY_INLINE Vector OtherLeg(Vector x) { return hn::Sqrt(Mul(Sub(Splat(1), x), Add(Splat(1), x))); }

// 2^(y * log2(x)). An error in the logarithm grows with y, so it is kept as a sum of two floats.
HWY_INLINE Vector Pow(Vector x, Vector y) {
  const auto exact = [](float a, float b) { return std::pow(a, b); };
  // A fused multiply-add is what gives the rounding error of a product.
  if constexpr (HWY_NATIVE_FMA == 0) return RedoLanes(Splat(1), x, x, y, exact);
  Vector exponent;
  const Vector f = Sub(SplitExponent(Abs(x), exponent), Splat(1));
  // log(1 + f) is twice the series s + s^3 / 3 + ..., for s = f / (2 + f).
  const Vector inverse = Div(Splat(1), Add(f, Splat(2)));
  const Vector s = Mul(f, inverse);
  const Vector square = Mul(s, s);
  const Vector s_low = Mul(NegMulAdd(s, f, NegMulAdd(s, Splat(2), f)), inverse);
  const Vector rest =
      MulAdd(Mul(s, square), Polynomial(square, 1.0F / 11, 1.0F / 9, 1.0F / 7, 1.0F / 5, 1.0F / 3), s_low);
  const Vector factor = Splat(2 * kLog2OfE);
  const Vector high = MulAdd(Add(s, rest), factor, exponent);
  const Vector low = MulAdd(rest, factor, MulAdd(s, Splat(3.85192598e-08F), MulAdd(s, factor, Sub(exponent, high))));
  const Vector whole = hn::Round(Mul(y, high));
  const Vector size = Mul(Exp2(MulAdd(y, low, hn::MulSub(y, high, whole))), Exp2(whole));

  const Mask is_zero = hn::Eq(x, Splat(0));
  const Vector half = Mul(y, Splat(0.5F));
  const Mask is_fraction = hn::Ne(hn::Floor(y), y);
  const Vector magnitude = hn::IfThenZeroElse(is_zero, size);
  Vector result = IfThenElse(hn::Or(is_fraction, hn::Eq(hn::Floor(half), half)), magnitude, hn::CopySign(magnitude, x));
  result = IfThenElse(hn::And(is_fraction, hn::Lt(x, Splat(0))), Splat(kNan), result);
  const Mask is_normal =
      hn::And(hn::Ge(Abs(x), Splat(std::numeric_limits<float>::min())), hn::Lt(Abs(x), Splat(kInfinity)));
  const Mask is_usual =
      hn::Or(hn::And(is_normal, hn::Lt(Abs(whole), Splat(126))), hn::And(is_zero, hn::Gt(y, Splat(0))));
  return UnlessRare(hn::Not(is_usual), result, x, y, exact);
}

// erfc(|x|) = exp(-x^2) * t * P(t), for t = 1 / (1 + 0.4 |x|).
HWY_INLINE Vector ErfcOfAbs(Vector x) {
  const Vector size = AtMost(Splat(9.38F), Abs(x));  // Where the result has become 0.
  const Vector t = Div(Splat(1), MulAdd(size, Splat(0.4F), Splat(1)));
  const Vector tail = Mul(t, Polynomial(t, 0.0400541984F, -0.134417892F, 0.0716288015F, 0.102309063F, 0.0696895868F,
                                        0.197755396F, 0.200750798F, 0.226605639F, 0.225624487F));
  // The square is kept as a sum of two floats. Without a fused multiply-add, only that of the first 12 bits is exact.
  const Vector head = hn::And(size, hn::BitCast(Floats(), hn::Set(Ints(), -0x1000)));
  const Vector square = HWY_NATIVE_FMA != 0 ? Mul(size, size) : Mul(head, head);
  const Vector rest = HWY_NATIVE_FMA != 0 ? hn::MulSub(size, size, square) : Mul(Sub(size, head), Add(size, head));
  Vector power;
  const Vector r = Sub(ReduceByLn2(hn::Neg(square), power), rest);
  return Mul(Mul(tail, SmallExp(r)), power);
}

HWY_INLINE Vector Erfc(Vector x) {
  const Vector tail = ErfcOfAbs(x);
  return IfThenElse(hn::Lt(x, Splat(0)), Sub(Splat(2), tail), tail);
}

HWY_INLINE Vector Erf(Vector x) {
  const Vector square = Mul(x, x);
  const Vector series = Polynomial(square, 1.0F / 9360, -1.0F / 1320, 1.0F / 216, -1.0F / 42, 0.1F, -1.0F / 3, 1.0F);
  // The other formula's error is absolute, and so too large near zero.
  const Vector far = hn::CopySign(Sub(Splat(1), ErfcOfAbs(x)), x);
  return hn::IfThenElse(hn::Lt(square, Splat(0.4F)), Mul(series, Mul(x, Splat(1.12837917F))), far);
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
