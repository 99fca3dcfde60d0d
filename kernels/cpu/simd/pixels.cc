#include "kernels/cpu/simd/pixels.h"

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

template <int kTaps, int kStride>
HWY_INLINE void DepthwiseVector(const DepthwiseJob& job, int64_t channel, int64_t count) {
  constexpr int kSources = SourcesPerLine(kTaps, kStride);
  Vector sums[kDepthwisePixels];
  TENSORCTL_UNROLL for (Vector& sum : sums) sum = Splat(0);
  const float* const* sources = job.sources;
  for (int64_t line = 0; line < job.lines; ++line, sources += kSources) {
    const float* weights = job.weights[line] + channel;
    Vector taps[kTaps];
    TENSORCTL_UNROLL for (int t = 0; t < kTaps; ++t, weights += job.tap_stride) taps[t] = Load(weights, count);
    TENSORCTL_UNROLL for (int s = 0; s < kSources; ++s) {
      const Vector source = Load(sources[s] + channel, count);
      TENSORCTL_UNROLL for (int t = 0; t < kTaps; ++t) {
        const int pixel = (s - t) / kStride;
        if (s >= t && (s - t) % kStride == 0 && pixel < kDepthwisePixels)
          sums[pixel] = MulAdd(source, taps[t], sums[pixel]);
      }
    }
  }
  const Finisher finisher(job.out, channel);
  const int64_t pixels = job.pixels;
  const int64_t stride = job.out.row_stride;
  TENSORCTL_UNROLL for (int p = 0; p < kDepthwisePixels; ++p) {
    if (p < pixels) finisher.Write(sums[p], p * stride, count);
  }
}

template <int kTaps, int kStride>
void DepthwiseForm(const DepthwiseJob& shared) {
  const DepthwiseJob job = shared;  // Vector stores may alias anything but a local.
  int64_t channel = 0;
  for (; channel + kLanes <= job.channels; channel += kLanes) DepthwiseVector<kTaps, kStride>(job, channel, kLanes);
  if (channel < job.channels) DepthwiseVector<kTaps, kStride>(job, channel, (job.channels - channel) % kLanes);
}

}  // namespace

void RunDepthwise(const DepthwiseJob& job) {
  if (job.line_taps == 1) {
    DepthwiseForm<1, 1>(job);
  } else if (job.line_taps == 3) {
    job.stride == 1 ? DepthwiseForm<3, 1>(job) : DepthwiseForm<3, 2>(job);
  } else {
    job.stride == 1 ? DepthwiseForm<5, 1>(job) : DepthwiseForm<5, 2>(job);
  }
  Activate(job.out, job.pixels, job.channels);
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

void DepthwisePixels(const DepthwiseJob& job) { TENSORCTL_DISPATCH(RunDepthwise)(job); }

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
