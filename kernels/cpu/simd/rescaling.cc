// The products are 64 bits wide, so the even and the odd lanes are multiplied apart.
#include "kernels/cpu/simd/rescaling.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/rescaling.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

using Int64s = hn::CappedTag<int64_t, std::max(kLanes / 2, 1)>;
using Longs = hn::Vec<Int64s>;

// Those for the odd lanes are in the even ones.
struct WideFactors {
  Words mantissas[2];
  Longs addends[2];
};

// The low half of (x * mantissa + addend) >> kShift, which is 31 or 32.
template <int kShift>
HWY_INLINE Words ShiftedProduct(Words x, const WideFactors& by) {
  const Longs even = hn::Add(hn::MulEven(x, by.mantissas[0]), by.addends[0]);
#if HWY_TARGET == HWY_SCALAR
  return SplatWord(static_cast<int32_t>(hn::GetLane(even) >> kShift));
#else
  Longs odd = hn::Add(hn::MulEven(hn::Shuffle2301(x), by.mantissas[1]), by.addends[1]);
  if constexpr (kShift == 31) odd = hn::Add(odd, odd);
  const auto lowered = hn::ShiftRight<kShift>(hn::BitCast(hn::RebindToUnsigned<Int64s>(), even));
  return hn::OddEven(hn::BitCast(Int32s(), odd), hn::BitCast(Int32s(), lowered));
#endif
}

// Adds the zero point, clamps and narrows two vectors at a time.
template <class T>
class Narrower {
 public:
  HWY_INLINE explicit Narrower(const QuantizedResult& result)
      : zero_point_(hn::Set(Bounds(), result.zero_point)),
        lowest_(hn::Set(Bounds(), result.lowest)),
        highest_(hn::Set(Bounds(), result.highest)) {}

  HWY_INLINE void Store(Words first, Words second, T* to, int64_t count) const {
    if (HWY_LIKELY(count >= 2 * kLanes)) return Store(first, second, to);
    T lanes[2 * kLanes];
    Store(first, second, lanes);
    if (count == kLanes) {
      std::memcpy(to, lanes, kLanes * sizeof(T));
    } else {
      for (int64_t i = 0; i < count; ++i) to[i] = lanes[i];
    }
  }

 private:
#if HWY_TARGET == HWY_AVX2
  using Bounds = hn::Repartition<int16_t, Int32s>;

  // Saturating twice does no harm: a zero point cannot bring back what lies outside int16, since that of int16 is 0.
  HWY_INLINE void Store(Words first, Words second, T* to) const {
    const auto packed = hn::ReorderDemote2To(Bounds(), first, second);
    const __m256i clamped = hn::Clamp(hn::SaturatedAdd(packed, zero_point_), lowest_, highest_).raw;
    if constexpr (sizeof(T) == 2) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm256_permute4x64_epi64(clamped, 0xd8));
    } else {
      const __m128i low = _mm256_castsi256_si128(clamped);
      const __m128i high = _mm256_extracti128_si256(clamped, 1);
      const __m128i bytes = std::is_signed_v<T> ? _mm_packs_epi16(low, high) : _mm_packus_epi16(low, high);
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm_shuffle_epi32(bytes, 0xd8));
    }
  }
#else
  using Bounds = Int32s;

  HWY_INLINE void Store(Words first, Words second, T* to) const {
    constexpr hn::Rebind<T, Int32s> kNarrow;
    hn::StoreU(hn::DemoteTo(kNarrow, hn::Clamp(hn::Add(first, zero_point_), lowest_, highest_)), kNarrow, to);
    hn::StoreU(hn::DemoteTo(kNarrow, hn::Clamp(hn::Add(second, zero_point_), lowest_, highest_)), kNarrow, to + kLanes);
  }
#endif

  hn::Vec<Bounds> zero_point_;
  hn::Vec<Bounds> lowest_;
  hn::Vec<Bounds> highest_;
};

HWY_INLINE WideFactors FactorsAt(const ColumnScales& scales, int64_t column) {
  const auto addends_from = [&](int64_t at)
                                TENSORCTL_INLINED { return hn::LoadU(Int64s(), &scales.addends[at & 1][at >> 1]); };
  return {{LoadWords(&scales.mantissas[column]), LoadWords(&scales.mantissas[column + 1])},
          {addends_from(column), addends_from(column + 1)}};
}

template <bool kHasHalves>
class ColumnRescaler {
 public:
  HWY_INLINE ColumnRescaler(const ColumnScales& scales, int64_t column)
      : factors_(FactorsAt(scales, column)),
        shifts_(LoadWords(&scales.shifts[column])),
        halves_(kHasHalves ? LoadWords(&scales.halves[column]) : shifts_) {}

  HWY_INLINE Words operator()(Words sums) const {
    if constexpr (!kHasHalves) return hn::Shr(ShiftedProduct<32>(sums, factors_), shifts_);
    const Words y = ShiftedProduct<31>(sums, factors_);
    return hn::Shr(hn::Add(hn::Add(y, halves_), hn::ShiftRight<31>(y)), shifts_);
  }

 private:
  WideFactors factors_;
  Words shifts_;
  Words halves_;
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
template <class T>
using ByteVector = hn::Vec<hn::Repartition<T, Int32s>>;
using ShortVector = hn::Vec<hn::Repartition<int16_t, Int32s>>;

// x86 shuffles and narrows within blocks of 16 bytes. HighHalves gives each block's lanes in the order 0, 2, 1, 3.
#if HWY_TARGET == HWY_AVX2
HWY_INLINE Words HighHalves(Longs even, Longs odd) {
  return {_mm256_castps_si256(_mm256_shuffle_ps(_mm256_castsi256_ps(even.raw), _mm256_castsi256_ps(odd.raw), 0xdd))};
}
HWY_INLINE Words LoadOddLanes(const int32_t* from) {
  return {_mm256_castps_si256(_mm256_movehdup_ps(_mm256_castsi256_ps(LoadWords(from).raw)))};
}
template <class T>
HWY_INLINE ByteVector<T> PackBytes(ShortVector a, ShortVector b) {
  return {std::is_signed_v<T> ? _mm256_packs_epi16(a.raw, b.raw) : _mm256_packus_epi16(a.raw, b.raw)};
}
HWY_INLINE void StoreRowPair(Words blocks, void* first, void* second) {
  const __m128i low = _mm256_castsi256_si128(blocks.raw);
  const __m128i high = _mm256_extracti128_si256(blocks.raw, 1);
  _mm_storeu_si128(static_cast<__m128i*>(first), _mm_unpacklo_epi32(low, high));
  _mm_storeu_si128(static_cast<__m128i*>(second), _mm_unpackhi_epi32(low, high));
}
#else
HWY_INLINE Words HighHalves(Longs even, Longs odd) {
  return {_mm512_castps_si512(_mm512_shuffle_ps(_mm512_castsi512_ps(even.raw), _mm512_castsi512_ps(odd.raw), 0xdd))};
}
HWY_INLINE Words LoadOddLanes(const int32_t* from) { return hn::Shuffle2301(LoadWords(from)); }
template <class T>
HWY_INLINE ByteVector<T> PackBytes(ShortVector a, ShortVector b) {
  return {std::is_signed_v<T> ? _mm512_packs_epi16(a.raw, b.raw) : _mm512_packus_epi16(a.raw, b.raw)};
}
HWY_INLINE void StoreRowPair(Words blocks, void* first, void* second) {
  static constexpr int32_t kOrder[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  const Words rows = hn::TableLookupLanes(blocks, hn::SetTableIndices(Int32s(), kOrder));
  _mm256_storeu_si256(static_cast<__m256i*>(first), hn::LowerHalf(rows).raw);
  _mm256_storeu_si256(static_cast<__m256i*>(second), hn::UpperHalf(hn::Half<Int32s>(), rows).raw);
}
#endif

// Two vectors of columns in two rows at a time, with no halves. The lanes stay in whatever order each step leaves them,
// until the end. Returns how many rows it has done.
template <class T>
HWY_INLINE size_t RequantizeRowPairs(const SumBlock& block, const int32_t* sums, const ColumnScales& scales,
                                     int64_t column, const QuantizedResult& result, T* out, int64_t out_stride) {
  constexpr hn::Repartition<T, Int32s> kBytes;
  constexpr hn::Repartition<int16_t, Int32s> kShorts;
  alignas(16) static constexpr T kInOrder[] = {0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15};
  const auto in_order = hn::LoadDup128(kBytes, kInOrder);
  const WideFactors factors[] = {FactorsAt(scales, column), FactorsAt(scales, column + kLanes)};
  const auto shifts_at = [&](int64_t at) TENSORCTL_INLINED {
    const Longs pairs = hn::BitCast(Int64s(), LoadWords(&scales.shifts[at]));
    return HighHalves(hn::ShiftLeft<32>(pairs), pairs);
  };
  const Words shifts[] = {shifts_at(column), shifts_at(column + kLanes)};
  const auto zero_point = hn::Set(kShorts, static_cast<int16_t>(result.zero_point));
  const auto row_at = [&](const int32_t* from) TENSORCTL_INLINED {
    Words scaled[2];
    TENSORCTL_UNROLL for (int v = 0; v < 2; ++v) {
      const Longs even = hn::MulEven(LoadWords(from + v * kLanes), factors[v].mantissas[0]) + factors[v].addends[0];
      const Longs odd = hn::MulEven(LoadOddLanes(from + v * kLanes), factors[v].mantissas[1]) + factors[v].addends[1];
      scaled[v] = hn::Shr(HighHalves(even, odd), shifts[v]);
    }
    return hn::SaturatedAdd(hn::ReorderDemote2To(kShorts, scaled[0], scaled[1]), zero_point);
  };
  const auto lowest = hn::Set(kBytes, static_cast<T>(result.lowest));
  const auto highest = hn::Set(kBytes, static_cast<T>(result.highest));
  const bool clamps = result.highest - result.lowest < 255;
  size_t row = 0;
  for (; row + 2 <= block.rows.size(); row += 2, sums += 2 * block.stride) {
    auto bytes = PackBytes<T>(row_at(sums), row_at(sums + block.stride));
    if (clamps) bytes = hn::Clamp(bytes, lowest, highest);
    StoreRowPair(hn::BitCast(Int32s(), hn::TableLookupBytes(bytes, in_order)), out + block.rows[row] * out_stride,
                 out + block.rows[row + 1] * out_stride);
  }
  return row;
}
#endif

template <class T, bool kHasHalves>
HWY_NOINLINE void RequantizeAs(const SumBlock block, const ColumnScales& scales, const QuantizedResult& result, T* out,
                               int64_t out_stride) {
  const Narrower<T> narrower(result);
  for (int64_t column = 0; column < block.columns; column += 2 * kLanes) {
    const int64_t count = block.columns - column;
    const int32_t* sums = block.sums + column;
    T* const to = out + block.first_column + column;
    std::span<const int64_t> rows = block.rows;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    if (!kHasHalves && count >= 2 * kLanes) {
      const size_t done = RequantizeRowPairs(block, sums, scales, block.first_column + column, result, to, out_stride);
      rows = rows.subspan(done);
      sums += done * block.stride;
      if (rows.empty()) continue;
    }
#endif
    const ColumnRescaler<kHasHalves> first(scales, block.first_column + column);
    if (count <= kLanes) {
      for (const int64_t row : rows) {
        narrower.Store(first(LoadWords(sums)), SplatWord(0), to + row * out_stride, count);
        sums += block.stride;
      }
      continue;
    }
    const ColumnRescaler<kHasHalves> second(scales, block.first_column + column + kLanes);
    for (const int64_t row : rows) {
      narrower.Store(first(LoadWords(sums)), second(LoadWords(sums + kLanes)), to + row * out_stride, count);
      sums += block.stride;
    }
  }
}

// Rescale(x << headroom, by), with one multiplier for all lanes.
class Rescaler {
 public:
  HWY_INLINE explicit Rescaler(Multiplier by, int headroom = 0)
      : is_shift_(by.mantissa == 1 << 30 && by.exponent == 0 && headroom > 0),
        is_shifted_right_(by.exponent < 0),
        left_(SplatWord(headroom + by.left_shift() - (is_shift_ ? 1 : 0))),
        right_(SplatWord(by.right_shift())),
        half_(SplatWord(is_shifted_right_ ? 1 << (by.right_shift() - 1) : 0)),
        mantissa_(SplatWord(by.mantissa)) {}

  HWY_INLINE Words operator()(Words x) const {
    x = hn::Shl(x, left_);
    if (is_shift_) return x;
    const Longs addend = hn::Set(Int64s(), 1 << 30);
    const Words y = ShiftedProduct<31>(x, {{mantissa_, mantissa_}, {addend, addend}});
    return is_shifted_right_ ? hn::Shr(hn::Add(hn::Add(y, half_), hn::ShiftRight<31>(y)), right_) : y;
  }

 private:
  bool is_shift_;  // As it is for the operand of a sum that has the larger scale.
  bool is_shifted_right_;
  Words left_;
  Words right_;
  Words half_;
  Words mantissa_;
};

// Calls compute(sources, first) for each vector of results. A short end is computed from copies.
template <class In, size_t kSources, class Out, class Compute>
HWY_INLINE void NarrowEach(std::array<const In*, kSources> sources, const QuantizedResult& result, int64_t count,
                           Out* out, const Compute& compute) {
  const Narrower<Out> narrower(result);
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes)
    narrower.Store(compute(sources, i), compute(sources, i + kLanes), out + i, 2 * kLanes);
  if (i == count) return;
  In ends[kSources][2 * kLanes] = {};
  for (size_t k = 0; k < kSources; ++k)
    sources[k] = std::copy(sources[k] + i, sources[k] + count, ends[k]) - (count - i);
  narrower.Store(compute(sources, 0), compute(sources, kLanes), out + i, count - i);
}

template <class T, QuantizedBinary kOp>
HWY_NOINLINE void CombineAs(const QuantizedBinaryPlan& plan, const T* a, const T* b, int64_t count, T* out) {
  using enum QuantizedBinary;
  const Words zero_points[] = {SplatWord(plan.zero_points[0]), SplatWord(plan.zero_points[1])};
  const Rescaler first(plan.first, plan.headroom);
  const Rescaler second(plan.second, plan.headroom);
  const Rescaler last(plan.last);
  NarrowEach<T, 2>({a, b}, plan.result, count, out, [&](const auto& sources, int64_t i) TENSORCTL_INLINED {
    constexpr hn::Rebind<T, Int32s> kNarrow;
    const Words x = hn::Sub(hn::PromoteTo(Int32s(), hn::LoadU(kNarrow, sources[0] + i)), zero_points[0]);
    const Words y = hn::Sub(hn::PromoteTo(Int32s(), hn::LoadU(kNarrow, sources[1] + i)), zero_points[1]);
    if constexpr (kOp == kMul) return last(hn::Mul(x, y));
    if constexpr (kOp == kPrelu) return hn::IfThenElse(hn::Lt(x, SplatWord(0)), last(hn::Mul(x, y)), first(x));
    if constexpr (kOp == kAdd) return last(hn::Add(first(x), second(y)));
    const Words difference = hn::Sub(first(x), second(y));
    return last(kOp == kSub ? difference : hn::Mul(difference, difference));
  });
}

template <class Function>
HWY_INLINE void WithResultType(DType dtype, const Function& function) {
  if (dtype == DType::kInt8) return function(int8_t{});
  dtype == DType::kUInt8 ? function(uint8_t{}) : function(int16_t{});
}

}  // namespace

void RunRequantize(const SumBlock& block, const ColumnScales& scales, const QuantizedResult& result, std::byte* out,
                   int64_t out_stride) {
  const auto run = [&]<class T>(T* to) TENSORCTL_INLINED {
    (scales.halves.empty() ? RequantizeAs<T, false> : RequantizeAs<T, true>)(block, scales, result, to, out_stride);
  };
  result.dtype == DType::kInt8 ? run(reinterpret_cast<int8_t*>(out)) : run(reinterpret_cast<uint8_t*>(out));
}

void RunCombine(const QuantizedBinaryPlan& plan, const std::byte* a, const std::byte* b, int64_t count,
                std::byte* out) {
  using enum QuantizedBinary;
  WithResultType(plan.result.dtype, [&]<class T>(T) TENSORCTL_INLINED {
    static constexpr std::array kByOp = {CombineAs<T, kAdd>, CombineAs<T, kSub>, CombineAs<T, kSquaredDifference>,
                                         CombineAs<T, kMul>, CombineAs<T, kPrelu>};
    kByOp[static_cast<int>(plan.op)](plan, reinterpret_cast<const T*>(a), reinterpret_cast<const T*>(b), count,
                                     reinterpret_cast<T*>(out));
  });
}

// Adding just under a half and truncating rounds halves away from zero, and nothing else.
void RunQuantize(const float* in, float scale, bool multiplies, const QuantizedResult& result, int64_t count,
                 std::byte* out) {
  WithResultType(result.dtype, [&]<class T>(T) TENSORCTL_INLINED {
    const auto quantize = [&](const auto& sources, int64_t i) TENSORCTL_INLINED {
      const Vector x = Load(sources[0] + i);
      const Vector steps = multiplies ? hn::Mul(x, Splat(scale)) : hn::Div(x, Splat(scale));
      const Vector bounded =
          AtMost(Splat(0x1p17F), hn::IfThenElse(hn::Gt(steps, Splat(-0x1p17F)), steps, Splat(-0x1p17F)));
      return hn::ConvertTo(Int32s(), hn::Add(bounded, hn::CopySignToAbs(Splat(0x1.fffffep-2F), bounded)));
    };
    NarrowEach<float, 1>({in}, result, count, reinterpret_cast<T*>(out), quantize);
  });
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

void RequantizeSums(const SumBlock& block, const ColumnScales& scales, const QuantizedResult& result, std::byte* out,
                    int64_t out_stride) {
  TENSORCTL_DISPATCH(RunRequantize)(block, scales, result, out, out_stride);
}
void CombineQuantized(const QuantizedBinaryPlan& plan, const std::byte* a, const std::byte* b, int64_t count,
                      std::byte* out) {
  TENSORCTL_DISPATCH(RunCombine)(plan, a, b, count, out);
}
void QuantizeFloats(const float* in, float scale, bool multiplies, const QuantizedResult& result, int64_t count,
                    std::byte* out) {
  TENSORCTL_DISPATCH(RunQuantize)(in, scale, multiplies, result, count, out);
}

}  // namespace tensorctl::cpu
#endif
