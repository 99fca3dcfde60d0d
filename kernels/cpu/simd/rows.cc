#include "kernels/cpu/simd/rows.h"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/rows.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/exp-inl.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {

using hn::Add;
using hn::MulAdd;
using hn::Sub;

namespace {

constexpr float kLowest = -std::numeric_limits<float>::infinity();

// Several partial results hide each other's waits.
template <class Combine>
HWY_INLINE Vector FoldRow(const float* in, int64_t count, float neutral, const Combine& combine) {
  Vector parts[4] = {Splat(neutral), Splat(neutral), Splat(neutral), Splat(neutral)};
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    TENSORCTL_UNROLL for (int k = 0; k < 4; ++k) parts[k] = combine(parts[k], Load(in + i + k * kLanes));
  }
  for (; i < count; i += kLanes)
    parts[0] = combine(parts[0], Within(count - i, Load(in + i, count - i), Splat(neutral)));
  return combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
}

HWY_INLINE float SumOfRow(const float* in, int64_t count) {
  return Total(FoldRow(in, count, 0, [](Vector a, Vector b) TENSORCTL_INLINED { return Add(a, b); }));
}

// It may pass over a NaN.
HWY_INLINE float LargestOfRow(const float* in, int64_t count) {
  const Vector parts = FoldRow(in, count, kLowest, [](Vector a, Vector b) TENSORCTL_INLINED { return hn::Max(a, b); });
  return hn::GetLane(hn::MaxOfLanes(Floats(), parts));
}

float LargestOrNan(const float* in, int64_t count) {
  const Vector parts = FoldRow(in, count, kLowest, [](Vector a, Vector b) TENSORCTL_INLINED { return MaxOrNan(a, b); });
  return hn::AllFalse(Floats(), hn::IsNaN(parts)) ? hn::GetLane(hn::MaxOfLanes(Floats(), parts)) : std::nanf("");
}

}  // namespace

void RunReduce(FloatFunction function, const FloatRows& block) {
  const float divisor = function == FloatFunction::kRowMean ? static_cast<float>(block.columns) : 1;
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* in = block.operands[0].data + row * block.operands[0].row_stride;
    block.out[row * block.out_stride] =
        function == FloatFunction::kRowMax ? LargestOrNan(in, block.columns) : SumOfRow(in, block.columns) / divisor;
  }
}

float RunDot(const float* first, const std::byte* second, int64_t count) {
  Vector sums[2] = {Splat(0), Splat(0)};
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector sum =
        MulAdd(Load(first + i, count - i), LoadUnaligned(second + i * sizeof(float), count - i), sums[0]);
    sums[0] = sums[1];
    sums[1] = sum;
  }
  return Total(Add(sums[0], sums[1]));
}

// A loop for each step lets one row's work overlap the wait for another's.
void RunExponentiate(float* data, int64_t stride, int64_t rows, int64_t columns, float* factors) {
  for (int64_t row = 0; row < rows; ++row) factors[row] = LargestOfRow(data + row * stride, columns);
  for (int64_t row = 0; row < rows; ++row, data += stride) {
    const Vector largest = Splat(factors[row]);
    const auto grow = [&](int64_t i) TENSORCTL_INLINED {
      const Vector grown = Exp2(hn::Mul(Sub(Load(data + i), largest), Splat(kLog2OfE)));
      Store(grown, data + i);
      return grown;
    };
    Vector sums = Splat(0);
    int64_t i = 0;
    for (; i + 2 * kLanes <= columns; i += 2 * kLanes) sums = Add(sums, Add(grow(i), grow(i + kLanes)));
    for (; i < columns; i += kLanes) sums = Add(sums, Within(columns - i, grow(i), Splat(0)));
    factors[row] = 1 / Total(sums);
  }
}

void RunStandardize(const float* in, float* out, int64_t count, float mean, float factor, float offset) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Store(MulAdd(Sub(Load(in + i, count - i), Splat(mean)), Splat(factor), Splat(offset)), out + i, count - i);
  }
}

// Reading back part of a vector that has just been stored stalls, so a short row stays in registers.
HWY_INLINE void SoftmaxOfShortRow(const float* in, float* out, int64_t count) {
  const int64_t rest = std::max<int64_t>(count - kLanes, 0);
  const float* const second = in + count - rest;
  Vector values[] = {Within(count, Load(in, count), Splat(kLowest)), Within(rest, Load(second, rest), Splat(kLowest))};
  const Vector largest = hn::MaxOfLanes(Floats(), hn::Max(values[0], values[1]));
  values[0] = BoundedExp(Sub(values[0], largest));
  values[1] = rest > 0 ? BoundedExp(Sub(values[1], largest)) : Splat(0);
  const Vector factor = Splat(1 / Total(Add(values[0], values[1])));
  Store(hn::Mul(values[0], factor), out, count);
  if (rest > 0) Store(hn::Mul(values[1], factor), out + kLanes, rest);
}

void RunSoftmax(const float* in, float* out, int64_t count, bool logarithm) {
  if (kLanes > 1 && count <= 2 * kLanes && !logarithm) return SoftmaxOfShortRow(in, out, count);
  const Vector largest = Splat(LargestOfRow(in, count));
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
  const float mean = SumOfRow(in, count) / static_cast<float>(count);
  Vector sums = Splat(0);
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

void SoftmaxRow(const float* in, float* out, int64_t count, bool logarithm) {
  TENSORCTL_DISPATCH(RunSoftmax)(in, out, count, logarithm);
}

void ExponentiateRows(float* data, int64_t stride, int64_t rows, int64_t columns, float* factors) {
  TENSORCTL_DISPATCH(RunExponentiate)(data, stride, rows, columns, factors);
}

void ReduceRows(FloatFunction function, const FloatRows& block) { TENSORCTL_DISPATCH(RunReduce)(function, block); }

float DotOfRows(const float* first, const std::byte* unaligned, int64_t count) {
  return TENSORCTL_DISPATCH(RunDot)(first, unaligned, count);
}

Moments MomentsOfRow(const float* in, int64_t count) { return TENSORCTL_DISPATCH(RunMoments)(in, count); }

void StandardizeRow(const float* in, float* out, int64_t count, float mean, float factor, float offset) {
  TENSORCTL_DISPATCH(RunStandardize)(in, out, count, mean, factor, offset);
}

}  // namespace tensorctl::cpu
#endif
