// The points are 0, 1, -1 and infinity, and for the larger patch also 2 and -2.
#include "kernels/cpu/simd/integer_patches.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/integer_patches.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

using Int16s = hn::CappedTag<int16_t, kFewestPatchChannels>;
using Shorts = hn::Vec<Int16s>;
constexpr int64_t kShortLanes = hn::MaxLanes(Int16s());

struct InputLine {
  HWY_INLINE std::array<Shorts, 4> operator()(const Shorts (&d)[4]) const {
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  }
  HWY_INLINE std::array<Shorts, 6> operator()(const Shorts (&d)[6]) const {
    const Shorts even_at_one = d[4] - hn::ShiftLeft<2>(d[2]);
    const Shorts odd_at_one = d[3] - hn::ShiftLeft<2>(d[1]);
    const Shorts even_at_two = d[4] - d[2];
    const Shorts odd_step = d[3] - d[1];
    const Shorts odd_at_two = odd_step + odd_step;
    return {hn::ShiftLeft<2>(d[0] - d[2]) + even_at_two,
            even_at_one + odd_at_one,
            even_at_one - odd_at_one,
            even_at_two + odd_at_two,
            even_at_two - odd_at_two,
            d[5] - d[3] - hn::ShiftLeft<2>(odd_step)};
  }
};

// Times 2, or times 24. The last row is then a quarter of what it should be, so that it fits.
template <int kSize>
struct FilterLine {
  HWY_INLINE std::array<Shorts, kSize + 2> operator()(const Shorts (&g)[3]) const {
    const Shorts ends = g[0] + g[2];
    if constexpr (kSize == 2) {
      return {g[0] + g[0], ends + g[1], ends - g[1], g[2] + g[2]};
    } else {
      const Shorts six = hn::Set(Int16s(), 6);
      const Shorts minus_four = hn::Set(Int16s(), -4);
      const Shorts even = g[0] + hn::ShiftLeft<2>(g[2]);
      const Shorts odd = g[1] + g[1];
      return {six * g[0], minus_four * (ends + g[1]), minus_four * (ends - g[1]), even + odd, even - odd, six * g[2]};
    }
  }
};

struct ResultLine {
  HWY_INLINE std::array<Words, 2> operator()(const Words (&m)[4]) const {
    return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
  }
  HWY_INLINE std::array<Words, 4> operator()(const Words (&m)[6]) const {
    const Words even_at_one = m[1] + m[2];
    const Words odd_at_one = m[1] - m[2];
    const Words even_at_two = m[3] + m[4];
    const Words odd_at_two = m[3] - m[4];
    const Words twice = odd_at_two + odd_at_two;
    return {m[0] + even_at_one + even_at_two, odd_at_one + twice, even_at_one + hn::ShiftLeft<2>(even_at_two),
            odd_at_one + hn::ShiftLeft<2>(twice + m[5])};
  }
};

// Applies `line` across and then down a square of kIn by kIn vectors.
template <int kIn, class Line, class Read, class Write>
HWY_INLINE void TransformSquare(Line line, const Read& read, const Write& write) {
  using Lanes = decltype(read(0, 0));
  Lanes values[kIn];
  constexpr int kOut = std::tuple_size_v<decltype(line(values))>;
  Lanes across[kIn][kOut];
  TENSORCTL_UNROLL for (int y = 0; y < kIn; ++y) {
    TENSORCTL_UNROLL for (int x = 0; x < kIn; ++x) values[x] = read(y, x);
    const auto transformed = line(values);
    TENSORCTL_UNROLL for (int x = 0; x < kOut; ++x) across[y][x] = transformed[x];
  }
  TENSORCTL_UNROLL for (int x = 0; x < kOut; ++x) {
    TENSORCTL_UNROLL for (int y = 0; y < kIn; ++y) values[y] = across[y][x];
    const auto transformed = line(values);
    TENSORCTL_UNROLL for (int y = 0; y < kOut; ++y) write(y, x, transformed[y]);
  }
}

// A constant patch transforms to zeros but for position (1, 1), so only that one has the zero point to lose.
template <int kSize, class Byte>
HWY_NOINLINE void TransformPatchOf(const BytePatch patch, int16_t* out, int64_t out_stride) {
  const Shorts offset = hn::Set(Int16s(), static_cast<int16_t>((kSize == 2 ? 4 : 36) * patch.zero_point));
  for (int64_t next = 0; next < patch.channels; next += kShortLanes) {
    const int64_t c = std::min(next, patch.channels - kShortLanes);
    const Byte* const pixels = reinterpret_cast<const Byte*>(patch.pixels) + c;
    TransformSquare<kSize + 2>(
        InputLine(),
        [&](int y, int x) TENSORCTL_INLINED {
          const Byte* from = pixels + y * patch.line_stride + x * patch.channels;
          return hn::PromoteTo(Int16s(), hn::LoadU(hn::Rebind<Byte, Int16s>(), from));
        },
        [&](int y, int x, Shorts value) TENSORCTL_INLINED {
          hn::StoreU(y == 1 && x == 1 ? value - offset : value, Int16s(), out + (y * (kSize + 2) + x) * out_stride + c);
        });
  }
}

template <int kSize>
HWY_NOINLINE void TransformFilterOf(const int16_t* taps, int64_t channels, int16_t* out, int64_t out_stride) {
  for (int64_t next = 0; next < channels; next += kShortLanes) {
    const int64_t c = std::min(next, channels - kShortLanes);
    TransformSquare<3>(
        FilterLine<kSize>(),
        [&](int y, int x) TENSORCTL_INLINED { return hn::LoadU(Int16s(), taps + (y * 3 + x) * channels + c); },
        [&](int y, int x, Shorts value)
            TENSORCTL_INLINED { hn::StoreU(value, Int16s(), out + (y * (kSize + 2) + x) * out_stride + c); });
  }
}

template <int kSize, bool kIsWhole>
HWY_NOINLINE void TransformProductsOf(const int32_t* products, int64_t width, int lines, int columns, int32_t* sums) {
  constexpr int32_t kNinth = 0x38e38e39;  // 9 times it is 1, modulo 2^32.
  for (int64_t c = 0; c < width; c += kLanes) {
    TransformSquare<kSize + 2>(
        ResultLine(),
        [&](int y, int x) TENSORCTL_INLINED { return LoadWords(products + (y * (kSize + 2) + x) * width + c); },
        [&](int y, int x, Words value) TENSORCTL_INLINED {
          if (!kIsWhole && (y >= lines || x >= columns)) return;
          const Words sum = kSize == 2 ? hn::ShiftRight<2>(value) : hn::ShiftRight<6>(value * SplatWord(kNinth));
          StoreWords(sum, sums + (y * (kIsWhole ? kSize : columns) + x) * width + c);
        });
  }
}

}  // namespace

void RunPatch(int size, const BytePatch& patch, int16_t* out, int64_t out_stride) {
  const auto small = patch.is_signed ? TransformPatchOf<2, int8_t> : TransformPatchOf<2, uint8_t>;
  const auto large = patch.is_signed ? TransformPatchOf<4, int8_t> : TransformPatchOf<4, uint8_t>;
  (size == 2 ? small : large)(patch, out, out_stride);
}

void RunFilter(int size, const int16_t* taps, int64_t channels, int16_t* out, int64_t out_stride) {
  (size == 2 ? TransformFilterOf<2> : TransformFilterOf<4>)(taps, channels, out, out_stride);
}

void RunProducts(int size, const int32_t* products, int64_t width, int lines, int columns, int32_t* sums) {
  const auto large = lines * columns == 16 ? TransformProductsOf<4, true> : TransformProductsOf<4, false>;
  (size == 2 ? TransformProductsOf<2, false> : large)(products, width, lines, columns, sums);
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

void TransformBytePatch(int size, const BytePatch& patch, int16_t* out, int64_t out_stride) {
  TENSORCTL_DISPATCH(RunPatch)(size, patch, out, out_stride);
}
void TransformShortFilter(int size, const int16_t* taps, int64_t channels, int16_t* out, int64_t out_stride) {
  TENSORCTL_DISPATCH(RunFilter)(size, taps, channels, out, out_stride);
}
void TransformProducts(int size, const int32_t* products, int64_t width, int lines, int columns, int32_t* sums) {
  TENSORCTL_DISPATCH(RunProducts)(size, products, width, lines, columns, sums);
}

}  // namespace tensorctl::cpu
#endif
