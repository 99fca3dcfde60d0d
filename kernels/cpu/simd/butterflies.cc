#include "kernels/cpu/simd/butterflies.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/butterflies.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::cpu::HWY_NAMESPACE {
namespace {

template <class Tag>
struct Complexes {
  // GCC compiles an implicit constructor without the target's options, and then cannot inline that of NEON's vectors.
  HWY_INLINE Complexes() {}
  HWY_INLINE Complexes(hn::Vec<Tag> real, hn::Vec<Tag> imag) : real(real), imag(imag) {}

  static HWY_INLINE Complexes Of(std::complex<double> value) {
    return {hn::Set(Tag(), value.real()), hn::Set(Tag(), value.imag())};
  }
  static HWY_INLINE Complexes At(SplitComplex from, int64_t i) {
    return {hn::LoadU(Tag(), from.real + i), hn::LoadU(Tag(), from.imag + i)};
  }

  HWY_INLINE void Write(SplitComplex to, int64_t i) const {
    hn::StoreU(real, Tag(), to.real + i);
    hn::StoreU(imag, Tag(), to.imag + i);
  }
  HWY_INLINE Complexes Plus(const Complexes& other) const {
    return {hn::Add(real, other.real), hn::Add(imag, other.imag)};
  }
  HWY_INLINE Complexes Minus(const Complexes& other) const {
    return {hn::Sub(real, other.real), hn::Sub(imag, other.imag)};
  }
  HWY_INLINE Complexes TimesI() const { return {hn::Neg(imag), real}; }
  HWY_INLINE Complexes Times(const Complexes& other) const {
    return {hn::NegMulAdd(imag, other.imag, hn::Mul(real, other.real)),
            hn::MulAdd(imag, other.real, hn::Mul(real, other.imag))};
  }

  hn::Vec<Tag> real;
  hn::Vec<Tag> imag;
};

// One butterfly in each lane. A kRadix of 0 is the stage's own.
template <int kRadix, class Tag>
HWY_INLINE void Butterfly(const FftStage& stage, int64_t p, int64_t q) {
  using Values = Complexes<Tag>;
  const int radix = kRadix > 0 ? kRadix : stage.radix;
  Values in[kRadix > 0 ? kRadix : kLargestRadix];
#pragma GCC unroll 5
  for (int j = 0; j < radix; ++j) in[j] = Values::At(stage.from, (j * stage.groups + p) * stage.run + q);
  const auto write = [&](int k, const Values& sum) TENSORCTL_INLINED {
    const Values turned = k == 0 ? sum : sum.Times(Values::Of(stage.roots[p * k * stage.root_step]));
    turned.Write(stage.to, (p * radix + k) * stage.run + q);
  };
  if constexpr (kRadix == 2) {
    write(0, in[0].Plus(in[1]));
    write(1, in[0].Minus(in[1]));
  } else if constexpr (kRadix == 4) {
    const Values even[] = {in[0].Plus(in[2]), in[0].Minus(in[2])};
    const Values odd[] = {in[1].Plus(in[3]), in[1].Minus(in[3]).TimesI()};
    write(0, even[0].Plus(odd[0]));
    write(1, even[1].Minus(odd[1]));
    write(2, even[0].Minus(odd[0]));
    write(3, even[1].Plus(odd[1]));
  } else {
    for (int k = 0; k < radix; ++k) {
      Values sum = in[0];
      for (int j = 1, power = k; j < radix; ++j, power += k - (power + k >= radix ? radix : 0))
        sum = sum.Plus(in[j].Times(Values::Of(stage.roots[power * stage.groups * stage.root_step])));
      write(k, sum);
    }
  }
}

template <int kRadix>
void StageOfRadix(const FftStage& shared) {
  using Wide = hn::CappedTag<double, kMostLanes / 2>;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(Wide()));
  const FftStage stage = shared;  // Vector stores may alias anything but a local.
  for (int64_t p = 0; p < stage.groups; ++p) {
    int64_t q = 0;
    for (; q + kWidth <= stage.run; q += kWidth) Butterfly<kRadix, Wide>(stage, p, q);
    for (; q < stage.run; ++q) Butterfly<kRadix, hn::CappedTag<double, 1>>(stage, p, q);
  }
}

}  // namespace

void RunStage(const FftStage& stage) {
  if (stage.radix == 4) return StageOfRadix<4>(stage);
  stage.radix == 2 ? StageOfRadix<2>(stage) : StageOfRadix<0>(stage);
}

}  // namespace tensorctl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl::cpu {

void RunButterflies(const FftStage& stage) { TENSORCTL_DISPATCH(RunStage)(stage); }

}  // namespace tensorctl::cpu
#endif
