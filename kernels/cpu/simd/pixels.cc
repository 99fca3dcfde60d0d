#include "kernels/cpu/simd/pixels.h"

#include <algorithm>

#include "kernels/cpu/simd/functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/pixels.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

using hn::Add;
using hn::MulAdd;

// Neighbouring outputs that share their loads. It divides the widths that follow from 224.
constexpr int kPixels = 7;

// With kIsInside, no source is padding. With kIsGrouped, each lane takes the channels of its group in turn.
template <int kTaps, int kStride, bool kIsInside, bool kIsGrouped>
HWY_INLINE void DepthwiseVector(const DepthwiseJob& job, int64_t x, int64_t channel, int64_t count) {
  constexpr int kSources = (kPixels - 1) * kStride + kTaps;
  const int64_t step = kTaps == 1 ? job.stride : 1;
  const int64_t group_size = kIsGrouped ? job.group_size : 1;
  Vector sums[kPixels];
  TENSORCTL_UNROLL for (Vector& sum : sums) sum = Splat(0);
  for (int member = 0; member < group_size; ++member) {
    const hn::RebindToSigned<Floats> ints;
    const auto lanes = hn::IndicesFromVec(
        Floats(), Add(hn::And(hn::Iota(ints, 0), hn::Set(ints, static_cast<int>(-group_size))), hn::Set(ints, member)));
    for (const TapLine& line : job.lines) {
      const float* weights = line.weights + member * job.filters + channel;
      Vector taps[kTaps];
      TENSORCTL_UNROLL for (int t = 0; t < kTaps; ++t, weights += group_size * job.filters) taps[t] =
          Load(weights, count);
      int64_t at = line.first_source + x * job.stride;
      const float* pixel = line.row + at * job.pixel_stride + channel;
      TENSORCTL_UNROLL for (int s = 0; s < kSources; ++s, at += step, pixel += step * job.pixel_stride) {
        if (!kIsInside && HWY_UNLIKELY(static_cast<uint64_t>(at) >= static_cast<uint64_t>(job.input_width))) continue;
        const Vector source = kIsGrouped ? hn::TableLookupLanes(Load(pixel, count), lanes) : Load(pixel, count);
        TENSORCTL_UNROLL for (int t = 0; t < kTaps; ++t) {
          const int p = (s - t) / kStride;
          if (s >= t && (s - t) % kStride == 0 && p < kPixels) sums[p] = MulAdd(source, taps[t], sums[p]);
        }
      }
    }
  }
  const Finisher finisher(job.out, channel);
  TENSORCTL_UNROLL for (int p = 0; p < kPixels; ++p) {
    if (kIsInside || x + p < job.output_width) finisher.Write(sums[p], (x + p) * job.out.row_stride, count);
  }
}

template <int kTaps, int kStride, bool kIsGrouped = false>
void DepthwiseForm(const DepthwiseJob& shared) {
  constexpr int64_t kFloatsToActivate = 1024;  // Enough to repay a call, and still in the cache.
  const DepthwiseJob job = shared;             // Vector stores may alias anything but a local.
  const int64_t whole = job.channels / kLanes * kLanes;
  int64_t activated = 0;
  for (int64_t x = 0; x < job.output_width; x += kPixels) {
    const int64_t first = job.lines.empty() ? 0 : job.lines[0].first_source + x * job.stride;
    const bool is_inside = kTaps > 1 && first >= 0 && first + (kPixels - 1) * kStride + kTaps <= job.input_width &&
                           x + kPixels <= job.output_width;
    if (is_inside) {
      for (int64_t c = 0; c < whole; c += kLanes) DepthwiseVector<kTaps, kStride, true, kIsGrouped>(job, x, c, kLanes);
    } else {
      for (int64_t c = 0; c < whole; c += kLanes) DepthwiseVector<kTaps, kStride, false, kIsGrouped>(job, x, c, kLanes);
    }
    if (whole < job.channels) DepthwiseVector<kTaps, kStride, false, kIsGrouped>(job, x, whole, job.channels % kLanes);
    const int64_t done = std::min(x + kPixels, job.output_width);
    if (done < job.output_width && (done - activated) * job.channels < kFloatsToActivate) continue;
    Activate(job.out.At(activated, 0), done - activated, job.channels);
    activated = done;
  }
}

}  // namespace

void RunDepthwise(const DepthwiseJob& job) {
  const bool steps = job.stride == 2;
  if (job.group_size > 1) {
    if (job.line_taps == 1) return DepthwiseForm<1, 1, true>(job);
    return steps ? DepthwiseForm<3, 2, true>(job) : DepthwiseForm<3, 1, true>(job);
  }
  if (job.line_taps == 3) return steps ? DepthwiseForm<3, 2>(job) : DepthwiseForm<3, 1>(job);
  if (job.line_taps == 5) return steps ? DepthwiseForm<5, 2>(job) : DepthwiseForm<5, 1>(job);
  if (job.line_taps == 7) return steps ? DepthwiseForm<7, 2>(job) : DepthwiseForm<7, 1>(job);
  DepthwiseForm<1, 1>(job);
}

void RunFinish(const float* sums, int64_t pixels, int64_t channels, const Destination& shared) {
  // A few pixels at a time, so that wide ones are still read in order.
  constexpr int64_t kPixelsAtOnce = 8;
  const Destination out = shared;
  for (int64_t first = 0; first < pixels; first += kPixelsAtOnce) {
    const int64_t end = std::min(first + kPixelsAtOnce, pixels);
    for (int64_t c = 0; c < channels; c += kLanes) {
      const Finisher finisher(out, c);
      for (int64_t i = first; i < end; ++i)
        finisher.Write(Load(sums + i * channels + c, channels - c), i * out.row_stride, channels - c);
    }
  }
  Activate(out, pixels, channels);
}

void RunMax(std::span<const float* const> sources, int64_t channels, float* out) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vector largest = Load(sources[0] + c, channels - c);
    for (const float* source : sources.subspan(1)) largest = MaxOrNan(largest, Load(source + c, channels - c));
    Store(largest, out + c, channels - c);
  }
}

void RunSum(std::span<const float* const> sources, int64_t channels, float factor, const Destination& out) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vector sum = Splat(0);
    for (const float* source : sources) sum = Add(sum, Load(source + c, channels - c));
    sum = hn::Mul(sum, Splat(factor));
    if (out.epilogue != nullptr) {
      Finisher(out, c).Write(sum, 0, channels - c);
    } else {
      Store(sum, out.data + c, channels - c);
    }
  }
  if (out.epilogue != nullptr) Activate(out, 1, channels);
}

void RunLineSum(const float* first, int64_t stride, int64_t pixels, int64_t channels, float factor, float* out) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vector even = pixels % 2 == 0 ? Splat(0) : Load(first + c, channels - c);
    Vector odd = Splat(0);
    for (int64_t i = pixels % 2; i < pixels; i += 2) {
      even = Add(even, Load(first + i * stride + c, channels - c));
      odd = Add(odd, Load(first + (i + 1) * stride + c, channels - c));
    }
    Store(hn::Mul(Add(even, odd), Splat(factor)), out + c, channels - c);
  }
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

void DepthwiseRow(const DepthwiseJob& job) { TENSORCTL_DISPATCH(RunDepthwise)(job); }

void FinishPixels(const float* sums, int64_t pixels, int64_t channels, const Destination& out) {
  TENSORCTL_DISPATCH(RunFinish)(sums, pixels, channels, out);
}

void MaxOfPixels(std::span<const float* const> sources, int64_t channels, float* out) {
  TENSORCTL_DISPATCH(RunMax)(sources, channels, out);
}

void SumOfPixels(std::span<const float* const> sources, int64_t channels, float factor, const Destination& out) {
  TENSORCTL_DISPATCH(RunSum)(sources, channels, factor, out);
}

void SumOfLine(const float* first, int64_t stride, int64_t pixels, int64_t channels, float factor, float* out) {
  TENSORCTL_DISPATCH(RunLineSum)(first, stride, pixels, channels, factor, out);
}

}  // namespace tensorctl::cpu
#endif
