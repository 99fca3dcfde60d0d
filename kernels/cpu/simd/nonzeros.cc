// A row at a time: a bit mask says which steps it has, and each of those reads a row of several panels. That is a load
// for each multiplication, so all the rows take their turn on a few steps before the next ones are read.
#include "kernels/cpu/simd/nonzeros.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/simd/functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/nonzeros.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

constexpr int kWidth = kPanelVectors * kLanes;
constexpr int kMostPanels = kLanes == 16 ? 2 : 12 / kPanelVectors;
constexpr int kCachedFloats = 6 * 1024;  // Three quarters of 32 KiB.
constexpr int kMostSteps = std::min(kCachedFloats / (kMostPanels * kWidth), 64);

HWY_INLINE uint64_t ZeroLanes(Vector values) {
  const hn::RebindToSigned<Floats> ints;
  std::conditional_t<(kLanes > 8), uint16_t, uint8_t> bits[8] = {};
  hn::StoreMaskBits(ints, hn::Eq(hn::BitCast(ints, values), hn::Zero(ints)), reinterpret_cast<uint8_t*>(bits));
  return bits[0];
}

// Bit i is set if value i has any bit set.
HWY_INLINE uint64_t NonzeroMask(const float* values, int64_t count) {
  uint64_t mask = 0;
  if (HWY_LIKELY(count == kMostSteps)) {
    TENSORCTL_UNROLL for (int i = 0; i < kMostSteps; i += kLanes) mask |= ZeroLanes(Load(values + i)) << i;
  } else {
    for (int64_t i = 0; i < count; i += kLanes) mask |= ZeroLanes(Load(values + i, count - i)) << i;
  }
  return ~mask & (~uint64_t{0} >> (64 - count));
}

// Some steps that adjoin in the left operand.
struct Stretch {
  int64_t offset;
  const uint64_t* masks;  // By row.
  const float* panels;
  const float* next;
  bool is_first;
  bool is_last;
};

// What is done for each row outside the loop over its steps costs as much as several of those, so it is kept short.
template <int kPanels, bool kIsLast>
HWY_NOINLINE void MultiplyStretch(const NonzeroJob& job, const Stretch& stretch) {
  constexpr int kVectors = kPanels * kPanelVectors;
  constexpr int kPanelLines = kMostSteps * kWidth / kLineFloats;
  const float* const* const rows = job.rows.data();
  const auto last_row = static_cast<int64_t>(job.rows.size()) - 1;
  const int64_t offset = stretch.offset;
  const int64_t stride = job.panel_stride;
  const uint64_t* const masks = stretch.masks;
  const float* const first_panel = stretch.panels;
  const bool is_first = stretch.is_first;
  const int64_t ahead_step = (kPanelLines + last_row) / (last_row + 1) * kLineFloats;
  const float* ahead = stretch.next;
  const float* const ahead_end = ahead + kPanelLines * kLineFloats;
  float* partial = job.room;
  for (int64_t row = 0; row <= last_row; ++row, partial += kVectors * kLanes) {
    Vector sums[kVectors];
    if (is_first) {
      TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = Splat(0);
    } else {
      TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = Load(partial + v * kLanes);
    }
    const float* const later = rows[std::min(row + 1, last_row)] + offset;
    TENSORCTL_UNROLL for (int i = 0; i < kMostSteps; i += kLineFloats) __builtin_prefetch(later + i);
    for (const float* const end = std::min(ahead + ahead_step, ahead_end); ahead < end; ahead += kLineFloats) {
      TENSORCTL_UNROLL for (int p = 0; p < kPanels; ++p) __builtin_prefetch(ahead + p * stride, 0, 2);
    }
    if constexpr (kIsLast) PrefetchResults(job.out.At(row + 1, 0), kVectors * kLanes);
    const float* const left = rows[row] + offset;
    for (uint64_t mask = masks[row]; mask != 0; mask &= mask - 1) {
      const auto step = static_cast<uint64_t>(__builtin_ctzll(mask));
      const Vector value = Splat(left[step]);
      const float* weights = first_panel + step * kWidth;
      TENSORCTL_UNROLL for (int v = 0; v < kVectors; v += kPanelVectors, weights += stride) {
        // This makes the compiler keep the pointer. An address of two registers would cost Intel's cores a step more.
        asm("" : "+r"(weights));
        TENSORCTL_UNROLL for (int k = 0; k < kPanelVectors; ++k) sums[v + k] =
            hn::MulAdd(value, Load(weights + k * kLanes), sums[v + k]);
      }
    }
    float* to = partial;
    if constexpr (kIsLast) {
      const Destination out = job.out.At(row, 0);
      to = out.data;
      if (job.accumulate) {
        TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = hn::Add(sums[v], Load(to + v * kLanes));
      }
      if (out.epilogue != nullptr) Finisher::FinishRow(out, sums);
    }
    TENSORCTL_UNROLL for (int v = 0; v < kVectors; ++v) Store(sums[v], to + v * kLanes);
  }
}

template <int kPanels = kMostPanels>
void MultiplyPanels(const NonzeroJob& job, const Stretch& stretch) {
  if constexpr (kPanels > 1) {
    if (job.panel_count < kPanels) return MultiplyPanels<kPanels - 1>(job, stretch);
  }
  (stretch.is_last ? MultiplyStretch<kPanels, true> : MultiplyStretch<kPanels, false>)(job, stretch);
}

}  // namespace

NonzeroShape GetNonzeroShape() { return {kMostPanels, kMostSteps}; }

void RunFindNonzeros(std::span<const float* const> rows, std::span<const Segment> segments, uint64_t* masks) {
  for (size_t row = 0; row < rows.size(); ++row) {
    uint64_t* mask = masks + row;
    for (const auto [offset, length] : segments) {
      for (int64_t done = 0; done < length; done += kMostSteps, mask += rows.size())
        *mask = NonzeroMask(rows[row] + offset + done, std::min<int64_t>(kMostSteps, length - done));
    }
  }
}

void RunNonzeros(const NonzeroJob& job) {
  const uint64_t* masks = job.masks;
  const float* panels = job.panels;
  for (const Segment& segment : job.segments) {
    for (int64_t done = 0; done < segment.length; done += kMostSteps) {
      const int64_t steps = std::min<int64_t>(kMostSteps, segment.length - done);
      const bool is_last = &segment == &job.segments.back() && done + steps == segment.length;
      const float* const after = panels + steps * kWidth;
      MultiplyPanels(job,
                     {segment.offset + done, masks, panels, is_last ? job.next : after, panels == job.panels, is_last});
      panels = after;
      masks += job.rows.size();
    }
  }
  if (job.out.epilogue != nullptr) Activate(job.out, std::ssize(job.rows), job.panel_count * kWidth);
}

int64_t RunCountNonzeros(const float* values, int64_t count) {
  int64_t nonzeros = 0;
  for (int64_t i = 0; i < count; i += kMostSteps)
    nonzeros += std::popcount(NonzeroMask(values + i, std::min<int64_t>(kMostSteps, count - i)));
  return nonzeros;
}

bool RunAreFinite(const float* values, int64_t count) {
  Vector faults = Splat(0);  // x - x has a bit set only for NaN and the infinities.
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector value = Load(values + i, count - i);
    faults = hn::Or(faults, hn::Sub(value, value));
  }
  return hn::AllFalse(Floats(), hn::IsNaN(faults));
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

NonzeroShape NonzeroShapeOfTarget() { return TENSORCTL_DISPATCH(GetNonzeroShape)(); }
void FindNonzeros(std::span<const float* const> rows, std::span<const Segment> segments, uint64_t* masks) {
  TENSORCTL_DISPATCH(RunFindNonzeros)(rows, segments, masks);
}
void MultiplyNonzeros(const NonzeroJob& job) { TENSORCTL_DISPATCH(RunNonzeros)(job); }
int64_t CountNonzeros(const float* values, int64_t count) {
  return TENSORCTL_DISPATCH(RunCountNonzeros)(values, count);
}
bool AreFinite(const float* values, int64_t count) { return TENSORCTL_DISPATCH(RunAreFinite)(values, count); }

}  // namespace tensorctl::cpu
#endif
