#include "kernels/cpu/simd/bytes.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/bytes.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

// Calls step(tag, first) on vectors that cover `count` lanes, and may overlap. Short runs get narrower vectors.
template <class T, size_t kMost, class Step>
HWY_INLINE void ForEachVector(int64_t count, const Step& step) {
  constexpr hn::CappedTag<T, kMost> kTag;
  constexpr auto kCount = static_cast<int64_t>(hn::MaxLanes(kTag));
  if constexpr (kCount > 1) {
    if (count < kCount) return ForEachVector<T, (kCount > 8 ? kCount / 2 : 1)>(count, step);
  }
  for (int64_t first = 0; first + kCount < count; first += kCount) step(kTag, first);
  if (count > 0) step(kTag, count - kCount);
}

template <class Byte>
const Byte* As(const std::byte* bytes) {
  return reinterpret_cast<const Byte*>(bytes);
}

template <class Byte>
HWY_INLINE void Widen(const Byte* in, int16_t zero_point, int64_t count, int16_t* out) {
  ForEachVector<int16_t, 32>(count, [&]<class Shorts>(Shorts tag, int64_t i) TENSORCTL_INLINED {
    const auto wide = hn::PromoteTo(tag, hn::LoadU(hn::Rebind<Byte, Shorts>(), in + i));
    hn::StoreU(hn::Sub(wide, hn::Set(tag, zero_point)), tag, out + i);
  });
}

// Within 16 bytes, where interleaving is one instruction everywhere.
template <class Byte>
HWY_INLINE void Interleave(const BytePairs pairs, int16_t* out) {
  for (int64_t row = 0; row < pairs.rows; ++row, out += 2 * pairs.count) {
    const Byte* first = As<Byte>(pairs.first) + row * pairs.stride;
    const Byte* second = As<Byte>(pairs.second) + row * pairs.stride;
    ForEachVector<int16_t, 16>(pairs.count, [&]<class Shorts>(Shorts tag, int64_t i) TENSORCTL_INLINED {
      if constexpr (hn::MaxLanes(Shorts()) == 1) {
        out[2 * i] = int16_t{first[i]};
        out[2 * i + 1] = int16_t{second[i]};
      } else {
        constexpr hn::Rebind<Byte, Shorts> kBytes;
        const auto a = hn::LoadU(kBytes, first + i);
        const auto b = hn::LoadU(kBytes, second + i);
        hn::StoreU(hn::PromoteTo(tag, InterleaveLower(kBytes, a, b)), tag, out + 2 * i);
        hn::StoreU(hn::PromoteTo(tag, InterleaveUpper(kBytes, a, b)), tag, out + 2 * i + hn::MaxLanes(tag));
      }
    });
  }
}

template <class Byte>
HWY_INLINE void Largest(std::span<const std::byte* const> sources, int64_t count, Byte* out) {
  ForEachVector<Byte, 64>(count, [&](auto tag, int64_t i) TENSORCTL_INLINED {
    auto most = hn::LoadU(tag, As<Byte>(sources[0]) + i);
    for (const std::byte* source : sources.subspan(1)) most = hn::Max(most, hn::LoadU(tag, As<Byte>(source) + i));
    hn::StoreU(most, tag, out + i);
  });
}

template <class Byte>
HWY_INLINE void Accumulate(const Byte* __restrict in, int64_t count, int32_t* __restrict sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += in[i];
}

}  // namespace

void RunWiden(const std::byte* in, bool is_signed, int16_t zero_point, int64_t count, int16_t* out) {
  is_signed ? Widen(As<int8_t>(in), zero_point, count, out) : Widen(As<uint8_t>(in), zero_point, count, out);
}

void RunFlip(const std::byte* in, int64_t count, std::byte* out) {
  ForEachVector<uint8_t, 64>(count, [&](auto tag, int64_t i) TENSORCTL_INLINED {
    const auto flipped = hn::Xor(hn::LoadU(tag, As<uint8_t>(in) + i), hn::Set(tag, 0x80));
    hn::StoreU(flipped, tag, reinterpret_cast<uint8_t*>(out) + i);
  });
}

void RunInterleave(const BytePairs& pairs, int32_t* out) {
  auto* const shorts = reinterpret_cast<int16_t*>(out);
  pairs.is_signed ? Interleave<int8_t>(pairs, shorts) : Interleave<uint8_t>(pairs, shorts);
}

// A shuffle looks into 16 entries, and gives zero for an index of 128 or more.
void RunLookUp(const std::byte* in, const std::byte* table, int64_t count, std::byte* out) {
  int64_t i = 0;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  constexpr hn::ScalableTag<uint8_t> kTag;
  for (constexpr int64_t kCount = hn::MaxLanes(kTag); i + kCount <= count; i += kCount) {
    auto indexes = hn::LoadU(kTag, As<uint8_t>(in) + i);
    auto found = hn::Zero(kTag);
    TENSORCTL_UNROLL for (int first = 0; first < 256; first += 16) {
      const auto entries = hn::LoadDup128(kTag, As<uint8_t>(table) + first);
      found = hn::Or(found, hn::TableLookupBytesOr0(entries, hn::SaturatedAdd(indexes, hn::Set(kTag, 128 - 16))));
      indexes = hn::Sub(indexes, hn::Set(kTag, 16));
    }
    hn::StoreU(found, kTag, reinterpret_cast<uint8_t*>(out) + i);
  }
#endif
  for (; i < count; ++i) out[i] = table[static_cast<uint8_t>(in[i])];
}

void RunMax(std::span<const std::byte* const> sources, bool is_signed, int64_t count, std::byte* out) {
  is_signed ? Largest(sources, count, reinterpret_cast<int8_t*>(out))
            : Largest(sources, count, reinterpret_cast<uint8_t*>(out));
}

void RunAccumulate(const std::byte* in, bool is_signed, int64_t count, int32_t* sums) {
  is_signed ? Accumulate(As<int8_t>(in), count, sums) : Accumulate(As<uint8_t>(in), count, sums);
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

void WidenBytes(const std::byte* in, bool is_signed, int16_t zero_point, int64_t count, int16_t* out) {
  TENSORCTL_DISPATCH(RunWiden)(in, is_signed, zero_point, count, out);
}
void FlipSigns(const std::byte* in, int64_t count, std::byte* out) { TENSORCTL_DISPATCH(RunFlip)(in, count, out); }
void InterleaveBytes(const BytePairs& pairs, int32_t* out) { TENSORCTL_DISPATCH(RunInterleave)(pairs, out); }
void LookUpBytes(const std::byte* in, const std::byte* table, int64_t count, std::byte* out) {
  TENSORCTL_DISPATCH(RunLookUp)(in, table, count, out);
}
void MaxOfBytes(std::span<const std::byte* const> sources, bool is_signed, int64_t count, std::byte* out) {
  TENSORCTL_DISPATCH(RunMax)(sources, is_signed, count, out);
}
void AccumulateBytes(const std::byte* in, bool is_signed, int64_t count, int32_t* sums) {
  TENSORCTL_DISPATCH(RunAccumulate)(in, is_signed, count, sums);
}

}  // namespace tensorctl::cpu
#endif
