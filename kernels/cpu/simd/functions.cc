// The approximations are within a few units in the last place, and keep NaN and the infinities.
#include "kernels/cpu/simd/functions.h"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/functions.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

using hn::Add;
using hn::Div;
using hn::Mul;
using hn::MulAdd;
using hn::Sub;

// The coefficients go from the highest power down.
template <class... Rest>
HWY_INLINE Vector Polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = Splat(highest);
  ((sum = MulAdd(sum, x, Splat(rest))), ...);
  return sum;
}

// exp(r) - 1 for |r| <= ln(2) / 2, by Taylor's series.
HWY_INLINE Vector SmallExpm1(Vector r) {
  return MulAdd(Mul(r, r), Polynomial(r, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F), r);
}

// x = n ln(2) + r. Sets `power` to 2^n, for n from -127 (giving 0) to 128 (infinity), and returns r.
HWY_INLINE Vector ReduceByLn2(Vector x, Vector& power) {
  // Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias added.
  const Vector magic = Splat(0x1.8p23F + 127);
  const Vector shifted = MulAdd(x, Splat(1.44269504F), magic);
  const Vector n = Sub(shifted, magic);
  const hn::RebindToUnsigned<Floats> bits;
  power = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
  return MulAdd(n, Splat(2.12194440e-4F), MulAdd(n, Splat(-0.693359375F), x));
}

// For uses where it does not matter that results past 2^127 stay there.
HWY_INLINE Vector BoundedExp(Vector x) {
  Vector power;
  const Vector r = ReduceByLn2(Clamp(x, Splat(-88.0F), Splat(88.0F)), power);
  return MulAdd(SmallExpm1(r), power, power);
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

// scale * sigmoid(x). Far below zero the divisor becomes infinite.
HWY_INLINE Vector ScaledSigmoid(Vector scale, Vector x) {
  Vector power;
  const Vector r = ReduceByLn2(Clamp(hn::Neg(x), Splat(-88.0F), Splat(89.0F)), power);
  // The polynomial of this degree with the least relative error, 1e-7.
  const Vector exp = Polynomial(r, 0.0082902294F, 0.0418983901F, 0.166676401F, 0.499991461F, 0.999999705F, 1.0F);
  return Div(scale, MulAdd(exp, power, Splat(1)));
}

// erfc(|x|), by Abramowitz and Stegun's formula 7.1.26.
HWY_INLINE Vector ErfcOfAbs(Vector x) {
  const Vector t = Div(Splat(1), MulAdd(hn::Abs(x), Splat(0.3275911F), Splat(1)));
  const Vector tail = Mul(t, Polynomial(t, 1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F));
  return Mul(tail, BoundedExp(hn::Neg(Mul(x, x))));
}

// From the tail, so that nothing cancels for a negative x.
HWY_INLINE Vector Gelu(Vector x) {
  const Vector tail = Mul(ErfcOfAbs(Mul(x, Splat(0.707106781F))), Splat(0.5F));
  return Mul(x, hn::IfThenElse(hn::Lt(x, Splat(0)), tail, Sub(Splat(1), tail)));
}

HWY_INLINE Vector Erf(Vector x) {
  const Vector square = Mul(x, x);
  const Vector series = Polynomial(square, 1.0F / 9360, -1.0F / 1320, 1.0F / 216, -1.0F / 42, 0.1F, -1.0F / 3, 1.0F);
  // The other formula's error is absolute, and so too large near zero.
  const Vector far = hn::CopySign(Sub(Splat(1), ErfcOfAbs(x)), x);
  return hn::IfThenElse(hn::Lt(square, Splat(0.4F)), Mul(series, Mul(x, Splat(1.12837917F))), far);
}

template <FloatFunction kFunction>
HWY_INLINE Vector Evaluate(Vector x, Vector y) {
  using enum FloatFunction;
  const Vector zero = Splat(0);
  if constexpr (kFunction == kIdentity) return x;
  if constexpr (kFunction == kNeg) return hn::Neg(x);
  if constexpr (kFunction == kAbs) return hn::Abs(x);
  if constexpr (kFunction == kSqrt) return hn::Sqrt(x);
  if constexpr (kFunction == kRsqrt) return Div(Splat(1), hn::Sqrt(x));
  if constexpr (kFunction == kReciprocal) return Div(Splat(1), x);
  if constexpr (kFunction == kExp) return Exp(x);
  if constexpr (kFunction == kTanh) return Tanh(x);
  if constexpr (kFunction == kSigmoid) return ScaledSigmoid(Splat(1), x);
  if constexpr (kFunction == kErf) return Erf(x);
  if constexpr (kFunction == kRelu) return AtLeast(zero, x);
  if constexpr (kFunction == kRelu6) return Clamp(x, zero, Splat(6));
  if constexpr (kFunction == kElu) return hn::IfThenElse(hn::Lt(x, zero), BoundedExpm1(x), x);
  if constexpr (kFunction == kSwish) return ScaledSigmoid(x, x);
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  if constexpr (kFunction == kGeluTanh)
    return ScaledSigmoid(x, Mul(x, MulAdd(Mul(x, x), Splat(0.0713548163F), Splat(1.59576912F))));
  if constexpr (kFunction == kGeluErf) return Gelu(x);
  if constexpr (kFunction == kAdd) return Add(x, y);
  if constexpr (kFunction == kSub) return Sub(x, y);
  if constexpr (kFunction == kMul) return Mul(x, y);
  if constexpr (kFunction == kDiv) return Div(x, y);
  if constexpr (kFunction == kMaximum) return MaxOrNan(x, y);
  if constexpr (kFunction == kMinimum) return MinOrNan(x, y);
  if constexpr (kFunction == kSquaredDifference) return Mul(Sub(x, y), Sub(x, y));
  if constexpr (kFunction == kLeaky) return hn::IfThenElse(hn::Gt(x, zero), x, Mul(x, y));
}

template <FloatFunction kFunction>
void ApplyToRows(const FloatRows& operands) {
  const bool is_one_run = operands.first_stride == operands.columns && operands.out_stride == operands.columns &&
                          (!IsBinary(kFunction) || operands.second_stride == operands.columns);
  const int64_t columns = operands.columns * (is_one_run ? operands.rows : 1);
  for (int64_t row = 0, rows = is_one_run ? 1 : operands.rows; row < rows; ++row) {
    const float* x = operands.first + row * operands.first_stride;
    const float* y = IsBinary(kFunction) ? operands.second + row * operands.second_stride : x;
    float* out = operands.out + row * operands.out_stride;
    int64_t i = 0;
    // A long function is a chain of dependent steps, and several chains side by side hide each other's waits.
    constexpr int kChains = kFunction >= FloatFunction::kExp && !IsBinary(kFunction) ? 4 : 1;
    for (; kChains > 1 && i + kChains * kLanes <= columns; i += kChains * kLanes) {
      Vector values[kChains];
      TENSORCTL_UNROLL for (int k = 0; k < kChains; ++k) values[k] =
          Evaluate<kFunction>(Load(x + i + k * kLanes), Splat(0));
      TENSORCTL_UNROLL for (int k = 0; k < kChains; ++k) Store(values[k], out + i + k * kLanes);
    }
    for (; i + kLanes <= columns; i += kLanes) Store(Evaluate<kFunction>(Load(x + i), Load(y + i)), out + i);
    if (const int64_t rest = columns - i; rest > 0)
      Store(Evaluate<kFunction>(Load(x + i, rest), Load(y + i, rest)), out + i, rest);
  }
}

template <size_t... kIndexes>
void ApplyNumbered(FloatFunction function, const FloatRows& operands, std::index_sequence<kIndexes...> /*all*/) {
  static constexpr void (*kLoops[])(const FloatRows&) = {ApplyToRows<static_cast<FloatFunction>(kIndexes)>...};
  kLoops[static_cast<int>(function)](operands);
}

// `value` in the lanes that hold one of `count` floats, and `filler` in the rest.
HWY_INLINE Vector Within(int64_t count, Vector value, Vector filler) {
  return count >= kLanes ? value : hn::IfThenElse(hn::FirstN(Floats(), count), value, filler);
}

HWY_INLINE float Total(Vector sums) { return hn::GetLane(hn::SumOfLanes(Floats(), sums)); }

}  // namespace

void RunFunction(FloatFunction function, const FloatRows& operands) {
  ApplyNumbered(function, operands, std::make_index_sequence<static_cast<size_t>(FloatFunction::kLeaky) + 1>());
}

void RunStandardize(const float* in, float* out, int64_t count, float mean, float factor, float offset) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Store(MulAdd(Sub(Load(in + i, count - i), Splat(mean)), Splat(factor), Splat(offset)), out + i, count - i);
  }
}

void RunSoftmax(const float* in, float* out, int64_t count, bool logarithm) {
  Vector largest = Splat(-std::numeric_limits<float>::infinity());
  for (int64_t i = 0; i < count; i += kLanes)
    largest = hn::Max(largest, Within(count - i, Load(in + i, count - i), largest));
  largest = hn::MaxOfLanes(Floats(), largest);
  Vector sums = Splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector grown = BoundedExp(Sub(Load(in + i, count - i), largest));
    sums = Add(sums, Within(count - i, grown, Splat(0)));
    if (!logarithm) Store(grown, out + i, count - i);
  }
  if (logarithm) return RunStandardize(in, out, count, hn::GetLane(largest), 1, -std::log(Total(sums)));
  RunStandardize(out, out, count, 0, 1 / Total(sums), 0);
}

Moments RunMoments(const float* in, int64_t count) {
  Vector sums = Splat(0);
  for (int64_t i = 0; i < count; i += kLanes) sums = Add(sums, Load(in + i, count - i));
  const float mean = Total(sums) / static_cast<float>(count);
  sums = Splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector deviation = Within(count - i, Sub(Load(in + i, count - i), Splat(mean)), Splat(0));
    sums = MulAdd(deviation, deviation, sums);
  }
  return {mean, Total(sums) / static_cast<float>(count)};
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

void Apply(FloatFunction function, const FloatRows& operands) { TENSORCTL_DISPATCH(RunFunction)(function, operands); }

void SoftmaxRow(const float* in, float* out, int64_t count, bool logarithm) {
  TENSORCTL_DISPATCH(RunSoftmax)(in, out, count, logarithm);
}

Moments MomentsOfRow(const float* in, int64_t count) { return TENSORCTL_DISPATCH(RunMoments)(in, count); }

void StandardizeRow(const float* in, float* out, int64_t count, float mean, float factor, float offset) {
  TENSORCTL_DISPATCH(RunStandardize)(in, out, count, mean, factor, offset);
}

}  // namespace tensorctl::cpu
#endif
