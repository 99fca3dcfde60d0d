// The gradients of elementwise functions. Each takes the gradient of the result, and the function's argument or result.
#include "lib/base/cast.h"
#include "lib/ops/math/elementwise.h"

namespace tensorctl {
namespace {

void InferEqualShapes(InferContext& c) { c.set_shape(0, c.MergedShape(0, 2)); }

template <class T>
T Conjugate(T x) {
  if constexpr (kIsComplex<T>) {
    return std::conj(x);
  } else {
    return x;
  }
}

// Products rather than choices, as in TensorFlow: a gradient that is not finite gets through as NaN.
constexpr auto kReluGradient = []<class T>(T dy, T x) -> T { return dy * static_cast<T>(x > 0); };
constexpr auto kRelu6Gradient = []<class T>(T dy, T x) -> T { return dy * static_cast<T>(x > 0 && x < 6); };

constexpr auto kSeluGradient = []<class T>(T dy, T y) -> T {
  constexpr T kScale = 1.0507009873554804934193349852946;
  constexpr T kScaleTimesAlpha = 1.7580993408473768599402175208123;
  return dy * (y < 0 ? y + kScaleTimesAlpha : kScale);
};

// These have poles, where a gradient of zero stays zero.
constexpr auto kSqrtGradient = []<class T>(T y, T dy) { return dy == T() ? dy : T(0.5) * dy / Conjugate(y); };
constexpr auto kRsqrtGradient = []<class T>(T y, T dy) { return dy == T() ? dy : T(-0.5) * dy * Conjugate(y * y * y); };
constexpr auto kReciprocalGradient = []<class T>(T y, T dy) { return dy == T() ? dy : -dy * Conjugate(y * y); };

Kernel LeakyReluGradientCpu(const PrepareContext& c) {
  using Leak = decltype([](auto dy, auto x, auto alpha) { return dy * (x > 0 ? 1 : alpha); });
  return ElementwiseKernel(c, cpu::ElementLoopOf<Leak, kFloats, 3>(c.dtype(0)),
                           Cast(Tensor::Scalar(c.attrs().Float("alpha")), c.dtype(0)));
}

constexpr std::string_view kWithFeatures = "gradients: T; features: T";
constexpr std::string_view kWithOutputs = "gradients: T; outputs: T";

template <DTypeSet kSet, class Function>
constexpr OpDef OfActivation(std::string_view name, std::string_view inputs, std::string_view attrs,
                             Function /*function*/) {
  return {name, inputs, "backprops: T", attrs, InferEqualShapes, ElementwiseCpu<Function, kSet, 2>, kWidensHalves};
}

template <class Function>
constexpr OpDef FromResult(std::string_view name, Function /*function*/) {
  return {name,         "y: T; dy: T", "z: T", kInexactAttr, InferEqualShapes, ElementwiseCpu<Function, kInexact, 2>,
          kWidensHalves};
}

constexpr OpDef kOps[] = {
    OfActivation<kReals>("ReluGrad", kWithFeatures, "T: {real}", kReluGradient),
    OfActivation<kReals>("Relu6Grad", kWithFeatures, "T: {real}", kRelu6Gradient),
    OfActivation<kFloats>("EluGrad", kWithOutputs, kFloatAttr,
                          [](auto dy, auto y) { return y < 0 ? dy * (y + 1) : dy; }),
    OfActivation<kFloats>("SeluGrad", kWithOutputs, kFloatAttr, kSeluGradient),
    OfActivation<kFloats>("SoftplusGrad", kWithFeatures, kFloatAttr,
                          [](auto dy, auto x) { return dy / (std::exp(-x) + 1); }),
    OfActivation<kFloats>("SoftsignGrad", kWithFeatures, kFloatAttr,
                          [](auto dy, auto x) { return dy / ((std::abs(x) + 1) * (std::abs(x) + 1)); }),
    {"LeakyReluGrad", kWithFeatures, "backprops: T", "alpha: float = 0.2; T: {floats} = float32", InferEqualShapes,
     LeakyReluGradientCpu, kWidensHalves},
    FromResult("SigmoidGrad", []<class T>(T y, T dy) { return dy * y * (T(1) - y); }),
    FromResult("TanhGrad", []<class T>(T y, T dy) { return dy * (T(1) - y * y); }),
    FromResult("SqrtGrad", kSqrtGradient),
    FromResult("RsqrtGrad", kRsqrtGradient),
    FromResult("ReciprocalGrad", kReciprocalGradient),
    FromResult("InvGrad", kReciprocalGradient).AliasOf("ReciprocalGrad"),
};

}  // namespace

std::span<const OpDef> ActivationGradientOps() { return kOps; }

}  // namespace tensorctl
