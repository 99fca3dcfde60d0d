// A line of `side` values stands for a polynomial's values at 0, 1, -1, 2, -2, 1/2, -1/2 (as many as fit) and
// infinity, as in Lavin and Gray's "Fast Algorithms for Convolutional Neural Networks".
#include "kernels/cpu/simd/patches.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/patches.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

using hn::Add;
using hn::MulAdd;
using hn::NegMulAdd;
using hn::Sub;

constexpr float kPoints[] = {0, 1, -1, 2, -2, 0.5F, -0.5F};
constexpr float kPowers[3][4] = {{1, 1, 1, 1}, {1, 2, 4, 8}, {1, 0.5F, 0.25F, 0.125F}};  // Of the positive points.

// The divisor of Lagrange's polynomial for each point, inverted.
template <int kSide>
constexpr std::array<float, kSide - 1> LagrangeFactors() {
  std::array<float, kSide - 1> factors{};
  for (int i = 0; i < kSide - 1; ++i) {
    double product = 1;
    for (int j = 0; j < kSide - 1; ++j) product *= i == j ? 1 : kPoints[i] - kPoints[j];
    factors[i] = static_cast<float>(1 / product);
  }
  return factors;
}

template <int kTaps, int kSide>
HWY_INLINE void TransformTaps(const Vector (&g)[kTaps], Vector (&u)[kSide]) {
  constexpr std::array<float, kSide - 1> kFactors = LagrangeFactors<kSide>();
  u[0] = hn::Mul(g[0], Splat(kFactors[0]));
  TENSORCTL_UNROLL for (int i = 1; i < kSide - 1; i += 2) {
    const Vector square = Splat(kPoints[i] * kPoints[i]);
    Vector even = g[kTaps - 1];
    Vector odd = g[kTaps - 2];
    TENSORCTL_UNROLL for (int t = kTaps - 3; t >= 0; t -= 2) even = MulAdd(even, square, g[t]);
    TENSORCTL_UNROLL for (int t = kTaps - 4; t >= 0; t -= 2) odd = MulAdd(odd, square, g[t]);
    u[i] = hn::Mul(MulAdd(odd, Splat(kPoints[i]), even), Splat(kFactors[i]));
    u[i + 1] = hn::Mul(NegMulAdd(odd, Splat(kPoints[i]), even), Splat(kFactors[i + 1]));
  }
  u[kSide - 1] = g[kTaps - 1];
}

HWY_INLINE void TransformLine(const Vector (&d)[4], Vector (&v)[4]) {
  v[0] = Sub(d[2], d[0]);
  v[1] = Add(d[2], d[1]);
  v[2] = Sub(d[2], d[1]);
  v[3] = Sub(d[3], d[1]);
}

HWY_INLINE void TransformLine(const Vector (&d)[6], Vector (&v)[6]) {
  const Vector even_by_4 = MulAdd(Splat(-4), d[2], d[4]);
  const Vector odd_by_4 = MulAdd(Splat(-4), d[1], d[3]);
  const Vector even = Sub(d[4], d[2]);
  const Vector odd = Sub(d[3], d[1]);
  v[0] = MulAdd(Splat(4), Sub(d[0], d[2]), even);
  v[1] = Add(even_by_4, odd_by_4);
  v[2] = Sub(even_by_4, odd_by_4);
  v[3] = MulAdd(Splat(2), odd, even);
  v[4] = NegMulAdd(Splat(2), odd, even);
  v[5] = MulAdd(Splat(-4), odd, Sub(d[5], d[3]));
}

HWY_INLINE void TransformLine(const Vector (&d)[8], Vector (&v)[8]) {
  // Of the polynomial in x^2 whose roots are the other two pairs of points.
  constexpr float kCoefficients[3][2] = {{1, -4.25F}, {0.25F, -1.25F}, {4, -5}};
  v[0] = MulAdd(Splat(5.25F), Sub(d[2], d[4]), Sub(d[6], d[0]));
  TENSORCTL_UNROLL for (int pair = 0; pair < 3; ++pair) {
    const Vector low = Splat(kCoefficients[pair][0]);
    const Vector middle = Splat(kCoefficients[pair][1]);
    const Vector even = MulAdd(low, d[2], MulAdd(middle, d[4], d[6]));
    const Vector odd = MulAdd(low, d[1], MulAdd(middle, d[3], d[5]));
    v[2 * pair + 1] = MulAdd(Splat(kPowers[pair][1]), odd, even);
    v[2 * pair + 2] = NegMulAdd(Splat(kPowers[pair][1]), odd, even);
  }
  v[7] = MulAdd(Splat(5.25F), Sub(d[3], d[5]), Sub(d[7], d[1]));
}

template <int kSide, int kOutputs>
HWY_INLINE void RestoreLine(const Vector (&m)[kSide], Vector (&y)[kOutputs]) {
  TENSORCTL_UNROLL for (int pair = 0; 2 * pair + 2 < kSide; ++pair) {
    const Vector parts[] = {Add(m[2 * pair + 1], m[2 * pair + 2]), Sub(m[2 * pair + 1], m[2 * pair + 2])};
    TENSORCTL_UNROLL for (int i = 0; i < kOutputs; ++i) y[i] =
        pair == 0 ? parts[i % 2] : MulAdd(Splat(kPowers[pair][i]), parts[i % 2], y[i]);
  }
  y[0] = Add(y[0], m[0]);
  y[kOutputs - 1] = Add(y[kOutputs - 1], m[kSide - 1]);
}

// Applies `change` to each line that load(y, x) gives, and for a square then to each column. Results go to store(y, x).
template <int kFrom, int kTo, bool kSquare, class Change, class Loader, class Storer>
HWY_INLINE void ChangeAxes(const Change& change, const Loader& load, const Storer& store) {
  Vector lines[kSquare ? kFrom : 1][kTo];
  Vector line[kFrom];
  for (int y = 0; y < (kSquare ? kFrom : 1); ++y) {
    TENSORCTL_UNROLL for (int x = 0; x < kFrom; ++x) line[x] = load(y, x);
    change(line, lines[y]);
  }
  if constexpr (kSquare) {
    for (int x = 0; x < kTo; ++x) {
      Vector column[kTo];
      TENSORCTL_UNROLL for (int y = 0; y < kFrom; ++y) line[y] = lines[y][x];
      change(line, column);
      TENSORCTL_UNROLL for (int y = 0; y < kTo; ++y) store(y, x, column[y]);
    }
  } else {
    TENSORCTL_UNROLL for (int x = 0; x < kTo; ++x) store(0, x, lines[0][x]);
  }
}

template <PatchForm kForm>
void TransformFilter(const std::byte* taps, int64_t tap_stride, int64_t columns, float* planes, int64_t plane_stride) {
  for (int64_t c = 0; c < columns; c += kLanes) {
    ChangeAxes<kForm.taps, kForm.side, kForm.is_square>(
        [](const auto& from, auto& to) TENSORCTL_INLINED { TransformTaps(from, to); },
        [=](int y, int x) TENSORCTL_INLINED {
          return LoadUnaligned(taps + ((y * kForm.taps + x) * tap_stride + c) * sizeof(float), columns - c);
        },
        [=](int y, int x, Vector value)
            TENSORCTL_INLINED { Store(value, planes + (y * kForm.side + x) * plane_stride + c); });
  }
}

template <PatchForm kForm>
void Transform(const float* const* pixels, int64_t channels, float* planes, int64_t plane_stride) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    ChangeAxes<kForm.side, kForm.side, kForm.is_square>(
        [](const auto& from, auto& to) TENSORCTL_INLINED { TransformLine(from, to); },
        [=](int y, int x) TENSORCTL_INLINED { return Load(pixels[y * kForm.side + x] + c, channels - c); },
        [=](int y, int x, Vector value)
            TENSORCTL_INLINED { Store(value, planes + (y * kForm.side + x) * plane_stride + c); });
  }
}

template <PatchForm kForm>
void Restore(const float* planes, int64_t plane_stride, int64_t channels, int height, int width, int64_t line_stride,
             const Destination& out) {
  const int64_t stride = out.row_stride;
  for (int64_t c = 0; c < channels; c += kLanes) {
    const Finisher finisher(out, c);
    ChangeAxes<kForm.side, kForm.outputs(), kForm.is_square>(
        [](const auto& from, auto& to) TENSORCTL_INLINED { RestoreLine(from, to); },
        [=](int y, int x)
            TENSORCTL_INLINED { return Load(planes + (y * kForm.side + x) * plane_stride + c, channels - c); },
        [&](int y, int x, Vector value) TENSORCTL_INLINED {
          if (y < height && x < width) finisher.Write(value, y * line_stride + x * stride, channels - c);
        });
  }
}

template <size_t... kForms>
PatchKernels KernelsNumbered(int form, std::index_sequence<kForms...> /*all*/) {
  static constexpr PatchKernels kAll[] = {
      {TransformFilter<kPatchForms[kForms]>, Transform<kPatchForms[kForms]>, Restore<kPatchForms[kForms]>}...};
  return kAll[form];
}

}  // namespace

PatchKernels GetKernels(int form) { return KernelsNumbered(form, std::make_index_sequence<std::size(kPatchForms)>()); }

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

PatchKernels KernelsOfForm(int form) { return TENSORCTL_DISPATCH(GetKernels)(form); }

}  // namespace tensorctl::cpu
#endif
