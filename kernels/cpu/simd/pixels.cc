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
using hn::Sub;

template <int kTaps, int kStride>
HWY_INLINE void DepthwiseVector(const DepthwiseJob& job, int64_t channel, int64_t count) {
  constexpr int kSources = SourcesPerLine(kTaps, kStride);
  Vector sums[kDepthwisePixels];
  TENSORCTL_UNROLL for (Vector& sum : sums) sum = Splat(0);
  const float* const* sources = job.sources;
  const float* weights = job.weights + channel;
  for (int64_t line = 0; line < job.lines; ++line, sources += kSources) {
    Vector taps[kTaps];
    TENSORCTL_UNROLL for (int t = 0; t < kTaps; ++t, weights += job.channels) taps[t] = Load(weights, count);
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

// Interpolation at 0, 1, -1, 2, -2 and infinity, as in Lavin and Gray's "Fast Algorithms for Convolutional Neural
// Networks".
HWY_INLINE void TransformLine(const Vector (&d)[kPatchSide], Vector (&v)[kPatchSide]) {
  const Vector even_by_4 = MulAdd(Splat(-4), d[2], d[4]);
  const Vector odd_by_4 = MulAdd(Splat(-4), d[1], d[3]);
  const Vector even = Sub(d[4], d[2]);
  const Vector odd = Sub(d[3], d[1]);
  v[0] = MulAdd(Splat(4), Sub(d[0], d[2]), even);
  v[1] = Add(even_by_4, odd_by_4);
  v[2] = Sub(even_by_4, odd_by_4);
  v[3] = MulAdd(Splat(2), odd, even);
  v[4] = hn::NegMulAdd(Splat(2), odd, even);
  v[5] = MulAdd(Splat(-4), odd, Sub(d[5], d[3]));
}

HWY_INLINE void RestoreLine(const Vector (&m)[kPatchSide], Vector (&y)[kPatchOutputSide]) {
  const Vector near_sum = Add(m[1], m[2]);
  const Vector near_difference = Sub(m[1], m[2]);
  const Vector far_sum = Add(m[3], m[4]);
  const Vector far_difference = Sub(m[3], m[4]);
  y[0] = Add(Add(m[0], near_sum), far_sum);
  y[1] = MulAdd(Splat(2), far_difference, near_difference);
  y[2] = MulAdd(Splat(4), far_sum, near_sum);
  y[3] = Add(MulAdd(Splat(8), far_difference, near_difference), m[5]);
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

// The planes have room for whole vectors.
void RunTransform(const float* const* pixels, int64_t channels, float* planes, int64_t plane_stride) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vector rows[kPatchSide][kPatchSide];
    Vector line[kPatchSide];
    for (int y = 0; y < kPatchSide; ++y) {
      TENSORCTL_UNROLL for (int x = 0; x < kPatchSide; ++x) line[x] =
          Load(pixels[y * kPatchSide + x] + c, channels - c);
      TransformLine(line, rows[y]);
    }
    for (int x = 0; x < kPatchSide; ++x) {
      Vector column[kPatchSide];
      TENSORCTL_UNROLL for (int y = 0; y < kPatchSide; ++y) line[y] = rows[y][x];
      TransformLine(line, column);
      TENSORCTL_UNROLL for (int y = 0; y < kPatchSide; ++y)
          Store(column[y], planes + (y * kPatchSide + x) * plane_stride + c);
    }
  }
}

void RunRestore(const float* planes, int64_t plane_stride, int64_t channels, int height, int width, int64_t image_width,
                const Destination& out) {
  const int64_t stride = out.row_stride;
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vector columns[kPatchSide][kPatchOutputSide];
    Vector line[kPatchSide];
    for (int x = 0; x < kPatchSide; ++x) {
      TENSORCTL_UNROLL for (int y = 0; y < kPatchSide; ++y) line[y] =
          Load(planes + (y * kPatchSide + x) * plane_stride + c, channels - c);
      RestoreLine(line, columns[x]);
    }
    const Finisher finisher(out, c);
    for (int y = 0; y < height; ++y) {
      Vector row[kPatchOutputSide];
      TENSORCTL_UNROLL for (int x = 0; x < kPatchSide; ++x) line[x] = columns[x][y];
      RestoreLine(line, row);
      TENSORCTL_UNROLL for (int x = 0; x < kPatchOutputSide; ++x) {
        if (x < width) finisher.Write(row[x], (y * image_width + x) * stride, channels - c);
      }
    }
  }
  for (int y = 0; y < height; ++y) Activate(out.At(y * image_width, 0), width, channels);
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

void TransformPatch(const float* const* pixels, int64_t channels, float* planes, int64_t plane_stride) {
  TENSORCTL_DISPATCH(RunTransform)(pixels, channels, planes, plane_stride);
}

void RestorePatch(const float* planes, int64_t plane_stride, int64_t channels, int height, int width,
                  int64_t image_width, const Destination& out) {
  TENSORCTL_DISPATCH(RunRestore)(planes, plane_stride, channels, height, width, image_width, out);
}

}  // namespace tensorctl::cpu
#endif
