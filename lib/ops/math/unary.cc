// Elementwise functions of one operand, activations among them.
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/cpu/simd/functions.h"
#include "lib/base/cast.h"
#include "lib/ops/math/elementwise.h"

namespace tensorctl {
namespace {

constexpr auto kSign = []<class T>(T x) -> T {
  if constexpr (kIsComplex<T>) {
    return x == T() ? x : x / std::abs(x);
  } else {
    return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x;
  }
};

constexpr auto kRound = []<class T>(T x) -> T {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else {
    return std::nearbyint(x);
  }
};

constexpr auto kExpm1 = []<class T>(T x) -> T {
  if constexpr (kIsComplex<T>) {
    // exp(a) cos(b) - 1, written so that nothing cancels near zero.
    const auto half_sine = std::sin(x.imag() / 2);
    return {std::expm1(x.real()) * std::cos(x.imag()) - 2 * half_sine * half_sine,
            std::exp(x.real()) * std::sin(x.imag())};
  } else {
    return std::expm1(x);
  }
};

constexpr auto kSoftplus = []<class T>(T x) -> T { return std::max(x, T()) + std::log1p(std::exp(-std::abs(x))); };

constexpr auto kSelu = []<class T>(T x) -> T {
  constexpr T kScale = 1.0507009873554804934193349852946;
  constexpr T kScaleTimesAlpha = 1.7580993408473768599402175208123;
  return x < 0 ? kScaleTimesAlpha * std::expm1(x) : kScale * x;
};

constexpr auto kMagnitude = [](auto x) { return std::abs(x); };

Kernel ComplexAbsCpu(const PrepareContext& c) {
  if (c.dtype(0) != DType::kComplex64) return ElementwiseCpu<decltype(kMagnitude), kComplexes, 1>(c);
  return [](RunContext& r) {
    const auto* const pairs = reinterpret_cast<const float*>(r.input(0).bytes());
    auto* const out = r.output(0).mutable_data<float>();
    ParallelFor(r.input(0).size(), 1,
                [&](int64_t begin, int64_t end) { cpu::Magnitudes(pairs + 2 * begin, out + begin, end - begin); });
  };
}

// The C library's takes several times as long as its exp. Near zero this is a Padé approximant, exact to the last
// place.
constexpr auto kTanh = []<class T>(T x) -> T {
  if constexpr (std::is_same_v<T, double>) {
    if (std::abs(x) > 0.625) return std::copysign(1 - 2 / (std::exp(2 * std::abs(x)) + 1), x);
    const double z = x * x;
    return x * ((34459425 + z * (4729725 + z * (135135 + z * (990 + z)))) /
                (34459425 + z * (16216200 + z * (945945 + z * (13860 + z * 45)))));
  } else {
    return std::tanh(x);
  }
};

constexpr auto kReciprocal = []<class T>(T x) { return T(1) / x; };

Kernel LeakyReluCpu(const PrepareContext& c) {
  using Leak = decltype([](auto x, auto alpha) { return x * (x > 0 ? 1 : alpha); });
  return ElementwiseKernel(c, cpu::ElementLoopOf<Leak, kFloats, 2>(c.dtype(0)),
                           Cast(Tensor::Scalar(c.attrs().Float("alpha")), c.dtype(0)));
}

template <class Function>
constexpr OpDef Inexact(std::string_view name, Function function) {
  return Unary<kInexact>(name, kInexactAttr, function);
}

template <class Function>
constexpr OpDef Predicate(std::string_view name, Function function) {
  return Unary<kFloats>(name, kFloatAttr, function, "x: T", "y: bool");
}

template <DTypeSet kSet, class Function>
constexpr OpDef Activation(std::string_view name, std::string_view attrs, Function function) {
  return Unary<kSet>(name, attrs, function, "features: T", "activations: T");
}

constexpr std::string_view kComplexPartAttrs = "T: {complex} = complex64; Tout: {float32, float64} = float32";

// The signature alone would let the two dtypes differ in precision.
void InferComplexPart(InferContext& c) {
  const DType part = c.dtype(0) == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  Require(c.output(0).dtype == part, "the parts of {} are {}, but Tout is {}", c.dtype(0), part, c.output(0).dtype);
  InferSameShape(c);
}

template <class Function>
constexpr OpDef ComplexPart(std::string_view name, Function /*function*/) {
  return {
      name, "input: T", "output: Tout", kComplexPartAttrs, InferComplexPart, ElementwiseCpu<Function, kComplexes, 1>};
}

constexpr std::string_view kSignedAttr = "T: {floats, complex, signed}";

constexpr OpDef kOps[] = {
    Unary<kFloats | kSignedInts>("Abs", "T: {floats, signed}", []<class T>(T x) -> T { return std::abs(x); })
        .Computing(FloatFunction::kAbs),
    Unary<kInexact | kSignedInts>("Neg", kSignedAttr, [](auto x) { return -x; }).Computing(FloatFunction::kNeg),
    Unary<kInexact | kSignedInts>("Sign", kSignedAttr, kSign).Computing(FloatFunction::kSign),
    Unary<kFloats | kSignedInts>("Round", kSignedAttr, kRound).Computing(FloatFunction::kRound),
    Unary<kInexact>("Reciprocal", kSignedAttr, kReciprocal).Computing(FloatFunction::kReciprocal),
    Unary<kInexact>("Inv", kSignedAttr, kReciprocal).Computing(FloatFunction::kReciprocal).AliasOf("Reciprocal"),
    Unary<kNumbers>("Square", "T: {real, complex}", [](auto x) { return x * x; }),
    Unary<kFloats>("Rint", kFloatAttr, kRound).Computing(FloatFunction::kRound),
    Unary<kFloats>("Floor", kFloatAttr, [](auto x) { return std::floor(x); }).Computing(FloatFunction::kFloor),
    Unary<kFloats>("Ceil", kFloatAttr, [](auto x) { return std::ceil(x); }).Computing(FloatFunction::kCeil),
    Unary<kFloats>("Erf", kFloatAttr, [](auto x) { return std::erf(x); }).Computing(FloatFunction::kErf),
    Unary<kFloats>("Erfc", kFloatAttr, [](auto x) { return std::erfc(x); }).Computing(FloatFunction::kErfc),
    Inexact("Sqrt", [](auto x) { return std::sqrt(x); }).Computing(FloatFunction::kSqrt),
    Inexact("Rsqrt", [](auto x) { return kReciprocal(std::sqrt(x)); }).Computing(FloatFunction::kRsqrt),
    Inexact("Exp", [](auto x) { return std::exp(x); }).Computing(FloatFunction::kExp),
    Inexact("Expm1", kExpm1).Computing(FloatFunction::kExpm1),
    Inexact("Log", [](auto x) { return std::log(x); }).Computing(FloatFunction::kLog),
    Inexact("Log1p", [](auto x) { return Log1p(x); }).Computing(FloatFunction::kLog1p),
    Inexact("Sin", [](auto x) { return std::sin(x); }).Computing(FloatFunction::kSin),
    Inexact("Cos", [](auto x) { return std::cos(x); }).Computing(FloatFunction::kCos),
    Inexact("Tan", [](auto x) { return std::tan(x); }).Computing(FloatFunction::kTan),
    Inexact("Asin", [](auto x) { return std::asin(x); }).Computing(FloatFunction::kAsin),
    Inexact("Acos", [](auto x) { return std::acos(x); }).Computing(FloatFunction::kAcos),
    Inexact("Atan", [](auto x) { return std::atan(x); }).Computing(FloatFunction::kAtan),
    Inexact("Sinh", [](auto x) { return std::sinh(x); }).Computing(FloatFunction::kSinh),
    Inexact("Cosh", [](auto x) { return std::cosh(x); }).Computing(FloatFunction::kCosh),
    Inexact("Tanh", kTanh).Computing(FloatFunction::kTanh),
    Inexact("Asinh", [](auto x) { return std::asinh(x); }).Computing(FloatFunction::kAsinh),
    Inexact("Acosh", [](auto x) { return std::acosh(x); }).Computing(FloatFunction::kAcosh),
    Inexact("Atanh", [](auto x) { return std::atanh(x); }).Computing(FloatFunction::kAtanh),
    Inexact("Sigmoid", []<class T>(T x) { return kReciprocal(T(1) + std::exp(-x)); })
        .Computing(FloatFunction::kSigmoid),
    Predicate("IsNan", [](auto x) { return std::isnan(x); }),
    Predicate("IsInf", [](auto x) { return std::isinf(x); }),
    Predicate("IsFinite", [](auto x) { return std::isfinite(x); }),
    Unary<kBools>(
        "LogicalNot", "", [](bool x) { return !x; }, "x: bool", "y: bool"),
    Unary<kInts>("Invert", "T: {ints}", [](auto x) { return ~x; }),
    Unary<kInts>(
        "PopulationCount", "T: {ints}",
        []<class T>(T x) -> uint8_t { return std::popcount(static_cast<std::make_unsigned_t<T>>(x)); }, "x: T",
        "y: uint8"),
    ComplexPart("Real", [](auto x) { return x.real(); }),
    ComplexPart("Imag", [](auto x) { return x.imag(); }),
    ComplexPart("Angle", [](auto x) { return std::arg(x); }),
    {"ComplexAbs", "x: T", "y: Tout", kComplexPartAttrs, InferComplexPart, ComplexAbsCpu},
    Unary<kComplexes>(
        "Conj", "T: {complex, variant} = complex64", [](auto x) { return std::conj(x); }, "input: T", "output: T"),
    Activation<kReals>("Relu", "T: {real, qint8}", []<class T>(T x) -> T { return std::max(x, T()); })
        .Computing(FloatFunction::kRelu),
    Activation<kReals>("Relu6", "T: {real}", []<class T>(T x) -> T { return std::min(std::max(x, T()), T(6)); })
        .Computing(FloatFunction::kRelu6),
    Activation<kFloats>("Elu", kFloatAttr, [](auto x) { return x < 0 ? std::expm1(x) : x; })
        .Computing(FloatFunction::kElu),
    Activation<kFloats>("Selu", kFloatAttr, kSelu).Computing(FloatFunction::kSelu),
    Activation<kFloats>("Softplus", kFloatAttr, kSoftplus).Computing(FloatFunction::kSoftplus),
    Activation<kFloats>("Softsign", kFloatAttr, [](auto x) { return x / (std::abs(x) + 1); })
        .Computing(FloatFunction::kSoftsign),
    {"LeakyRelu", "features: T", "activations: T", "alpha: float = 0.2; T: {floats} = float32", InferSameShape,
     LeakyReluCpu, kWidensHalves},
};

}  // namespace

std::span<const OpDef> UnaryOps() { return kOps; }

}  // namespace tensorctl
