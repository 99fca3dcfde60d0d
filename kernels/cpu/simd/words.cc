// As in tiles.cc, a tile of sums stays in registers. Highway 1.0.3 lacks most of the instructions, and a compiler would
// allow their intrinsics only in functions built for them, so they are assembly in loops that each target shares.
#include "kernels/cpu/simd/words.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/simd/functions.h"
#include "lib/base/error.h"
#include "lib/base/half.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/words.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

// kFusedShorts is kShorts in one instruction, which comes with those for bytes.
enum class Dot { kShorts, kFusedShorts, kBytes, kBFloat16s };

template <Dot kDot>
HWY_INLINE Words AddDots(Words sums, Words left, Words right) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kDot == Dot::kShorts) sums = hn::Add(sums, Words{_mm512_madd_epi16(left.raw, right.raw)});
  if constexpr (kDot == Dot::kFusedShorts) asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
  if constexpr (kDot == Dot::kBytes) asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
  if constexpr (kDot == Dot::kBFloat16s) asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
#elif HWY_TARGET == HWY_AVX2
  // Left to itself, GCC puts off the additions and runs out of registers.
  if constexpr (kDot == Dot::kShorts)
    asm("vpaddd %1, %0, %0" : "+x"(sums.raw) : "x"(_mm256_madd_epi16(left.raw, right.raw)));
  if constexpr (kDot == Dot::kFusedShorts)
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(left.raw), "x"(right.raw));
  if constexpr (kDot == Dot::kBytes)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(left.raw), "x"(right.raw));
#elif HWY_TARGET == HWY_NEON
  if constexpr (kDot == Dot::kBytes) {
    asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(left.raw), "w"(right.raw));
  } else if constexpr (kDot == Dot::kBFloat16s) {
    asm(".arch armv8.2-a+crypto+bf16\n bfdot %0.4s, %1.8h, %2.8h" : "+w"(sums.raw) : "w"(left.raw), "w"(right.raw));
  } else {
    const int16x8_t a = vreinterpretq_s16_s32(left.raw);
    const int16x8_t b = vreinterpretq_s16_s32(right.raw);
    sums = hn::Add(sums, Words(vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b))));
  }
#else
  if constexpr (kDot == Dot::kBytes) {
    const auto left_byte = [&](Words top) {
      return kLeftBytesAreSigned ? hn::ShiftRight<24>(top) : hn::And(hn::ShiftRight<24>(top), SplatWord(0xff));
    };
    for (int shift = 0; shift < 32; shift += 8) {
      const Words weight = hn::ShiftRight<24>(hn::ShiftLeftSame(right, shift));
      sums = hn::Add(sums, hn::Mul(left_byte(hn::ShiftLeftSame(left, shift)), weight));
    }
  } else {
    for (const int shift : {0, 16}) {
      const Words a = hn::ShiftRight<16>(hn::ShiftLeftSame(left, shift));
      const Words b = hn::ShiftRight<16>(hn::ShiftLeftSame(right, shift));
      const auto real = [](Words half) { return hn::BitCast(Floats(), hn::ShiftLeft<16>(half)); };
      sums = kDot == Dot::kBFloat16s ? hn::BitCast(Int32s(), hn::MulAdd(real(a), real(b), hn::BitCast(Floats(), sums)))
                                     : hn::Add(sums, hn::Mul(a, b));
    }
  }
#endif
  return sums;
}

// As a float, because AMD's processors repeat that one while they load it.
HWY_INLINE Words SplatFrom(const std::byte* word) {
  float bits = 0;
  std::memcpy(&bits, word, sizeof(bits));
  return hn::BitCast(Int32s(), Splat(bits));
}

struct WordTile {
  const std::byte* const* rows;
  int64_t offset;
  const int32_t* panel;
  int32_t* sums;
  const std::byte* prefetch;
  int64_t prefetch_step;
};

template <Dot kDot, int kRows, int kVectors>
HWY_INLINE void MultiplyWordTile(const WordJob& job, WordTile& tile) {
  Words sums[kRows][kVectors];
  TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Words start = job.start != nullptr ? LoadWords(job.start + v * kLanes) : SplatWord(0);
    TENSORCTL_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = start;
  }
  const std::byte* rows[kRows];
  TENSORCTL_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = tile.rows[r];
  const int32_t* panel = tile.panel;
  const std::byte* prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step;
  for (const Segment& segment : job.segments) {
    int64_t at = tile.offset + segment.offset;
    const int64_t end = at + 4 * segment.length;
    const auto step = [&]() TENSORCTL_INLINED {
      Words weights[kVectors];
      TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = LoadWords(panel + v * kLanes);
      TENSORCTL_UNROLL for (int r = 0; r < kRows; ++r) {
        const Words left = SplatFrom(rows[r] + at);
        TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = AddDots<kDot>(sums[r][v], left, weights[v]);
      }
      at += 4;
      panel += kVectors * kLanes;
    };
    if (segment.length % 2 != 0) step();
    while (at != end) {  // NOLINT(bugprone-infinite-loop): each step moves on.
      __builtin_prefetch(prefetch += prefetch_step, 0, 2);
      step();
      step();
    }
  }
  TENSORCTL_UNROLL for (int r = 0; r < kRows; ++r) {
    TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) StoreWords(sums[r][v], tile.sums + v * kLanes);
    tile.sums += job.sums_stride;
  }
  tile.rows += kRows;
  tile.prefetch = prefetch;
}

template <Dot kDot, int kVectors = kPanelVectors>
HWY_NOINLINE void MultiplyWordPanel(const WordJob& job) {
  if constexpr (kVectors > 1) {
    if (job.width < kVectors * kLanes) return MultiplyWordPanel<kDot, kVectors - 1>(job);
  }
  int64_t panel_words = 0;
  for (const Segment& segment : job.segments) panel_words += segment.length * job.width;
  // The tiles share the next panel between them. Each asks for a part of it at every second step.
  const int64_t tiles = (std::ssize(job.rows) + kWordTileRows - 1) / kWordTileRows;
  const int64_t prefetch_step = job.prefetches ? std::min<int64_t>((8 * job.width + tiles - 1) / tiles, 64) : 0;
  for (int64_t repeat = 0; repeat < job.repeats; ++repeat) {
    const int32_t* panel = job.panel + repeat * panel_words;
    WordTile tile{job.rows.data(),
                  repeat * job.left_step,
                  panel,
                  job.sums + repeat * job.width,
                  reinterpret_cast<const std::byte*>(job.prefetches ? panel + panel_words : panel),
                  prefetch_step};
    int64_t rows = std::ssize(job.rows);
    for (; rows >= kWordTileRows; rows -= kWordTileRows) MultiplyWordTile<kDot, kWordTileRows, kVectors>(job, tile);
    if ((rows & 4) != 0) MultiplyWordTile<kDot, 4, kVectors>(job, tile);
    if ((rows & 2) != 0) MultiplyWordTile<kDot, 2, kVectors>(job, tile);
    if ((rows & 1) != 0) MultiplyWordTile<kDot, 1, kVectors>(job, tile);
  }
}

// Four pixels at a time, which share the loads of the weights.
template <Dot kDot, int kVectors>
HWY_INLINE void MultiplyDepthwiseColumns(const DepthwiseWordJob& job, int64_t column) {
  constexpr int kPixels = 4;
  for (int64_t pixel = 0; pixel < job.pixels; pixel += kPixels) {
    Words sums[kPixels][kVectors];
    int64_t offsets[kPixels];
    TENSORCTL_UNROLL for (int p = 0; p < kPixels; ++p) {
      offsets[p] = std::min(pixel + p, job.pixels - 1) * job.pixel_stride + column;
      TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] = LoadWords(job.start + column + v * kLanes);
    }
    const int32_t* weights = job.weights + column;
    for (const int32_t* tap : job.taps) {
      TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Words weight = LoadWords(weights + v * kLanes);
        TENSORCTL_UNROLL for (int p = 0; p < kPixels; ++p) sums[p][v] =
            AddDots<kDot>(sums[p][v], weight, LoadWords(tap + offsets[p] + v * kLanes));
      }
      weights += job.width;
    }
    int32_t* const out = job.sums + pixel * job.width + column;
    TENSORCTL_UNROLL for (int p = 0; p < kPixels; ++p) {
      TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) StoreWords(sums[p][v], out + p * job.width + v * kLanes);
    }
  }
}

// For 3 by 3 taps, whose weights fit the registers.
template <Dot kDot, int kVectors>
HWY_INLINE void MultiplySixPairs(const DepthwiseWordJob& job, int64_t column) {
  constexpr int kPairs = 6;
  Words weights[kPairs][kVectors];
  const int32_t* taps[kPairs];
  TENSORCTL_UNROLL for (int t = 0; t < kPairs; ++t) {
    taps[t] = job.taps[t];
    TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) weights[t][v] =
        LoadWords(job.weights + t * job.width + column + v * kLanes);
  }
  int32_t* out = job.sums + column;
  for (int64_t at = column, left = job.pixels; left > 0; --left, at += job.pixel_stride, out += job.width) {
    TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) {
      Words sums = LoadWords(job.start + column + v * kLanes);
      TENSORCTL_UNROLL for (int t = 0; t < kPairs; ++t) sums =
          AddDots<kDot>(sums, weights[t][v], LoadWords(taps[t] + at + v * kLanes));
      StoreWords(sums, out + v * kLanes);
    }
  }
}

template <Dot kDot>
HWY_NOINLINE void MultiplyDepthwiseLine(const DepthwiseWordJob job) {
  int64_t column = 0;
  for (; job.taps.size() == 6 && column + 2 * kLanes <= job.width; column += 2 * kLanes)
    MultiplySixPairs<kDot, 2>(job, column);
  for (; column + 2 * kLanes <= job.width; column += 2 * kLanes) MultiplyDepthwiseColumns<kDot, 2>(job, column);
  if (column < job.width) MultiplyDepthwiseColumns<kDot, 1>(job, column);
}

constexpr Dot kShortsBesideBytes = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 ? Dot::kFusedShorts : Dot::kShorts;

}  // namespace

void RunWords(const WordJob& job) {
  if (job.format == WordFormat::kBytes) return MultiplyWordPanel<Dot::kBytes>(job);
  if (job.format == WordFormat::kShorts && HasByteDots()) return MultiplyWordPanel<kShortsBesideBytes>(job);
  if (job.format == WordFormat::kShorts) return MultiplyWordPanel<Dot::kShorts>(job);
#if HWY_TARGET == HWY_AVX2
  Fail(ErrorKind::kInternal, "AVX2 has no products of bfloat16");
#else
  MultiplyWordPanel<Dot::kBFloat16s>(job);
#endif
}

void RunDepthwiseWords(const DepthwiseWordJob& job) {
  if (HasByteDots()) return MultiplyDepthwiseLine<kShortsBesideBytes>(job);
  MultiplyDepthwiseLine<Dot::kShorts>(job);
}

// Compilers find the instructions for these two loops themselves.
void RunByRows(const int16_t* left, const int8_t* right, int64_t depth, int64_t count, int32_t* sums) {
  for (int64_t first = 0; first < count; first += 4) {
    const auto row = [&](int i) { return right + std::min(first + i, count - 1) * depth; };
    const int8_t* const rows[] = {row(0), row(1), row(2), row(3)};
    int32_t four[4] = {};
    for (int64_t k = 0; k < depth; ++k) {
      four[0] += left[k] * rows[0][k];
      four[1] += left[k] * rows[1][k];
      four[2] += left[k] * rows[2][k];
      four[3] += left[k] * rows[3][k];
    }
    std::copy_n(four, std::min<int64_t>(4, count - first), sums + first);
  }
}

void RunNarrowing(const std::byte* __restrict floats, int64_t count, uint16_t* __restrict out) {
  for (int64_t i = 0; i < count; ++i) {
    float value = 0;
    std::memcpy(&value, floats + i * sizeof(float), sizeof(float));
    out[i] = BFloat16(value).bits;
  }
}

void RunFinish(const float* sums, int64_t stride, int64_t rows, int64_t columns, const Destination& out) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    const Finisher finisher(out, column);
    for (int64_t row = 0; row < rows; ++row)
      finisher.Write(Load(sums + row * stride + column), row * out.row_stride, columns - column);
  }
  Activate(out, rows, columns);
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

void MultiplyWords(const WordJob& job) { TENSORCTL_DISPATCH(RunWords)(job); }
void MultiplyDepthwiseWords(const DepthwiseWordJob& job) { TENSORCTL_DISPATCH(RunDepthwiseWords)(job); }
void MultiplyByRows(const int16_t* left, const int8_t* right, int64_t depth, int64_t count, int32_t* sums) {
  TENSORCTL_DISPATCH(RunByRows)(left, right, depth, count, sums);
}
void NarrowToBFloat16(const std::byte* floats, int64_t count, uint16_t* out) {
  TENSORCTL_DISPATCH(RunNarrowing)(floats, count, out);
}
void FinishSums(const float* sums, int64_t stride, int64_t rows, int64_t columns, const Destination& out) {
  TENSORCTL_DISPATCH(RunFinish)(sums, stride, rows, columns, out);
}

}  // namespace tensorctl::cpu
#endif
