#include "kernels/cpu/simd/functions.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/functions.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

// Far below zero the divisor becomes infinite.
HWY_INLINE Vector Sigmoid(Vector x) {
  Vector power;
  const Vector r = ReduceByLn2(Clamp(hn::Neg(x), Splat(-88.0F), Splat(89.0F)), power);
  return Div(Splat(1), MulAdd(SmallExp(r), power, Splat(1)));
}

// x * sigmoid(-t * ln(2))
HWY_INLINE Vector Gated(Vector x, Vector t) { return Div(x, Add(Exp2(t), Splat(1))); }

// From the normal distribution's tail, so that nothing cancels for a negative x. The polynomial is the tail's
// logarithm.
HWY_INLINE Vector Gelu(Vector x) {
  const Vector size = AtMost(Splat(12), Abs(x));
  const Vector tail = Exp2(Polynomial(size, -1.26649991e-06F, 2.15021828e-05F, -0.000106276355F, -0.000315667188F,
                                      0.007274759F, -0.0526240952F, -0.459173262F, -1.15110826F, -1.0F));
  return Mul(x, IfThenElse(hn::Lt(x, Splat(0)), tail, Sub(Splat(1), tail)));
}

// tanh(log(1 + e)) is n / (n + 2), for n = e (e + 2).
HWY_INLINE Vector Mish(Vector x) {
  const Vector e = Exp2(Mul(AtMost(Splat(20), x), Splat(kLog2OfE)));
  const Vector n = Mul(e, Add(e, Splat(2)));
  return Mul(x, Div(n, Add(n, Splat(2))));
}

HWY_INLINE Vector Sign(Vector x) { return IfThenElse(hn::Gt(Abs(x), Splat(0)), hn::CopySign(Splat(1), x), Abs(x)); }

HWY_INLINE Vector ZeroWhereZero(Vector test, Vector value) { return hn::IfThenZeroElse(hn::Eq(test, Splat(0)), value); }
HWY_INLINE Vector AsNumber(Mask holds) { return hn::IfThenElseZero(holds, Splat(1)); }

template <FloatFunction kFunction>
HWY_INLINE Vector Evaluate(Vector x, Vector y, Vector z) {
  using enum FloatFunction;
  const Vector zero = Splat(0);
  if constexpr (kFunction == kIdentity) return x;
  if constexpr (kFunction == kNeg) return hn::Neg(x);
  if constexpr (kFunction == kAbs) return Abs(x);
  if constexpr (kFunction == kSqrt) return hn::Sqrt(x);
  if constexpr (kFunction == kRsqrt) return Div(Splat(1), hn::Sqrt(x));
  if constexpr (kFunction == kReciprocal) return Div(Splat(1), x);
  if constexpr (kFunction == kFloor) return hn::Floor(x);
  if constexpr (kFunction == kCeil) return hn::Ceil(x);
  if constexpr (kFunction == kRound) return hn::Round(x);
  if constexpr (kFunction == kSign) return Sign(x);
  if constexpr (kFunction == kRelu) return AtLeast(zero, x);
  if constexpr (kFunction == kRelu6) return Clamp(x, zero, Splat(6));
  if constexpr (kFunction == kHardSwish) return Mul(x, Mul(Clamp(Add(x, Splat(3)), zero, Splat(6)), Splat(1.0F / 6)));
  if constexpr (kFunction == kSoftsign) return Div(x, Add(Abs(x), Splat(1)));
  if constexpr (kFunction == kExp) return Exp(x);
  if constexpr (kFunction == kTanh) return Tanh(x);
  if constexpr (kFunction == kSigmoid) return Sigmoid(x);
  if constexpr (kFunction == kErf) return Erf(x);
  if constexpr (kFunction == kElu) return IfThenElse(hn::Lt(x, zero), BoundedExpm1(x), x);
  if constexpr (kFunction == kSelu)
    return IfThenElse(hn::Lt(x, zero), Mul(BoundedExpm1(x), Splat(1.75809934F)), Mul(x, Splat(1.05070099F)));
  if constexpr (kFunction == kSwish) return Gated(x, Mul(x, Splat(-kLog2OfE)));
  if constexpr (kFunction == kMish) return Mish(x);
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  if constexpr (kFunction == kGeluTanh)
    return Gated(x, Mul(x, MulAdd(Mul(x, x), Splat(-0.0713548163F * kLog2OfE), Splat(-1.59576912F * kLog2OfE))));
  if constexpr (kFunction == kGeluErf) return Gelu(x);
  if constexpr (kFunction == kSoftplus) return Add(AtLeast(zero, x), Log1p(BoundedExp(hn::Neg(Abs(x)))));
  if constexpr (kFunction == kErfc) return Erfc(x);
  if constexpr (kFunction == kExpm1) return Expm1(x);
  if constexpr (kFunction == kLog) return Log(x);
  if constexpr (kFunction == kLog1p) return Log1p(x);
  if constexpr (kFunction == kSin) return Sin(x);
  if constexpr (kFunction == kCos) return Cos(x);
  if constexpr (kFunction == kTan) return Tan(x);
  if constexpr (kFunction == kAsin) return Atan2(x, OtherLeg(x));
  if constexpr (kFunction == kAcos) return Atan2(OtherLeg(x), x);
  if constexpr (kFunction == kAtan) return Atan2(x, Splat(1));
  if constexpr (kFunction == kSinh) return Sinh(x);
  if constexpr (kFunction == kCosh) return Cosh(x);
  if constexpr (kFunction == kAsinh) return Asinh(x);
  if constexpr (kFunction == kAcosh) return Acosh(x);
  if constexpr (kFunction == kAtanh) return Atanh(x);
  if constexpr (kFunction == kAdd) return Add(x, y);
  if constexpr (kFunction == kSub) return Sub(x, y);
  if constexpr (kFunction == kMul) return Mul(x, y);
  if constexpr (kFunction == kDiv) return Div(x, y);
  if constexpr (kFunction == kMaximum) return MaxOrNan(x, y);
  if constexpr (kFunction == kMinimum) return MinOrNan(x, y);
  if constexpr (kFunction == kSquaredDifference) return Mul(Sub(x, y), Sub(x, y));
  if constexpr (kFunction == kLeaky) return IfThenElse(hn::Gt(x, zero), x, Mul(x, y));
  if constexpr (kFunction == kFloorDiv) return hn::Floor(Div(x, y));
  if constexpr (kFunction == kDivNoNan) return ZeroWhereZero(y, Div(x, y));
  if constexpr (kFunction == kMulNoNan) return ZeroWhereZero(y, Mul(x, y));
  if constexpr (kFunction == kXdivy) return ZeroWhereZero(x, Div(x, y));
  if constexpr (kFunction == kXlogy) return ZeroWhereZero(x, Mul(x, Log(y)));
  if constexpr (kFunction == kXlog1py) return ZeroWhereZero(x, Mul(x, Log1p(y)));
  if constexpr (kFunction == kPow) return Pow(x, y);
  if constexpr (kFunction == kAtan2) return Atan2(x, y);
  if constexpr (kFunction == kLess) return AsNumber(hn::Lt(x, y));
  if constexpr (kFunction == kLessEqual) return AsNumber(hn::Le(x, y));
  if constexpr (kFunction == kEqual) return AsNumber(hn::Eq(x, y));
  if constexpr (kFunction == kNotEqual) return AsNumber(hn::Not(hn::Eq(x, y)));
  if constexpr (kFunction == kSelect) return IfThenElse(hn::Eq(x, zero), z, y);
}

// One row of an operand. A value that stands for the whole row is read from a vector's worth of copies.
class RowReader {
 public:
  HWY_INLINE RowReader(const FloatOperand& operand, int64_t row, float* copies)
      : data_(operand.data + row * operand.row_stride), index_mask_(operand.is_per_row ? 0 : -1) {
    if (!operand.is_per_row) return;
    Store(Splat(*data_), copies);
    data_ = copies;
  }

  HWY_INLINE Vector At(int64_t column, int64_t count) const { return Load(data_ + (column & index_mask_), count); }

 private:
  const float* data_;
  int64_t index_mask_;
};

template <FloatFunction kFunction>
void ApplyToRows(const FloatRows& shared) {
  constexpr int kArity = ArityOf(kFunction);
  // Operands that a function does not have stand in for the first, and are optimized away.
  const FloatOperand operands[] = {shared.operands[0], shared.operands[kArity > 1 ? 1 : 0],
                                   shared.operands[kArity > 2 ? 2 : 0]};
  bool is_one_run = shared.out_stride == shared.columns;
  for (const FloatOperand& operand : operands)
    is_one_run &= operand.row_stride == (operand.is_per_row ? 0 : shared.columns);
  const int64_t columns = shared.columns * (is_one_run ? shared.rows : 1);
  float copies[3][kLanes];
  for (int64_t row = 0, rows = is_one_run ? 1 : shared.rows; row < rows; ++row) {
    if (kFunction == FloatFunction::kSelect && operands[0].is_per_row) {
      const FloatOperand& taken = operands[operands[0].data[row * operands[0].row_stride] != 0 ? 1 : 2];
      const float* const from = taken.data + row * taken.row_stride;
      float* const to = shared.out + row * shared.out_stride;
      if (taken.is_per_row) {
        std::fill_n(to, columns, float{*from});
      } else {
        std::memmove(to, from, columns * sizeof(float));
      }
      continue;
    }
    const RowReader x(operands[0], row, copies[0]);
    const RowReader y = kArity > 1 ? RowReader(operands[1], row, copies[1]) : x;
    const RowReader z = kArity > 2 ? RowReader(operands[2], row, copies[2]) : x;
    const auto at = [&](int64_t i, int64_t count) TENSORCTL_INLINED {
      return Evaluate<kFunction>(x.At(i, count), y.At(i, count), z.At(i, count));
    };
    float* out = shared.out + row * shared.out_stride;
    int64_t i = 0;
    // A long function is a chain of dependent steps, and several chains side by side hide each other's waits. Those
    // that networks seldom use are not worth the code.
    constexpr bool kIsRare = (FloatFunction::kSoftplus <= kFunction && kFunction < FloatFunction::kAdd) ||
                             (FloatFunction::kFloorDiv <= kFunction && kFunction <= FloatFunction::kAtan2);
    constexpr int kChains = kFunction >= FloatFunction::kExp && kArity == 1 ? 4 : 2;
    for (; !kIsRare && kLanes > 1 && i + kChains * kLanes <= columns; i += kChains * kLanes) {
      Vector values[kChains];
      TENSORCTL_UNROLL for (int k = 0; k < kChains; ++k) values[k] = at(i + k * kLanes, kLanes);
      TENSORCTL_UNROLL for (int k = 0; k < kChains; ++k) Store(values[k], out + i + k * kLanes);
    }
    for (; i < columns; i += kLanes) Store(at(i, columns - i), out + i, columns - i);
  }
}

template <size_t... kIndexes>
void ApplyNumbered(FloatFunction function, const FloatRows& operands, std::index_sequence<kIndexes...> /*all*/) {
  static constexpr void (*kLoops[])(const FloatRows&) = {ApplyToRows<static_cast<FloatFunction>(kIndexes)>...};
  kLoops[static_cast<int>(function)](operands);
}

}  // namespace

void RunMagnitudes(const float* pairs, float* out, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Vector real;
    Vector imag;
    hn::LoadInterleaved2(Floats(), pairs + 2 * i, real, imag);
    const Vector square = MulAdd(real, real, Mul(imag, imag));
    const Mask is_in_range = hn::And(hn::Gt(square, Splat(0x1p-100F)), hn::Lt(square, Splat(kInfinity)));
    const Mask is_usual = hn::Or(is_in_range, hn::Eq(Add(Abs(real), Abs(imag)), Splat(0)));
    Store(
        UnlessRare(hn::Not(is_usual), hn::Sqrt(square), real, imag, [](float a, float b) { return std::hypot(a, b); }),
        out + i);
  }
  if (i == count) return;
  // The same way, so that a result does not depend on where a thread's share ends.
  float rest[3 * kLanes] = {};
  std::copy(pairs + 2 * i, pairs + 2 * count, rest);
  RunMagnitudes(rest, rest + 2 * kLanes, kLanes);
  std::copy_n(rest + 2 * kLanes, count - i, out + i);
}

void RunFunction(FloatFunction function, const FloatRows& operands) {
  ApplyNumbered(function, operands, std::make_index_sequence<static_cast<size_t>(FloatFunction::kSelect) + 1>());
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

void Apply(FloatFunction function, const FloatRows& block) { TENSORCTL_DISPATCH(RunFunction)(function, block); }

void Magnitudes(const float* pairs, float* out, int64_t count) { TENSORCTL_DISPATCH(RunMagnitudes)(pairs, out, count); }

}  // namespace tensorctl::cpu
#endif
