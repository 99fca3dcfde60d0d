// Elementwise arithmetic on two or more operands.
#include <cmath>
#include <functional>
#include <limits>

#include "kernels/cpu/combine.h"
#include "lib/ops/math/elementwise.h"
#include "lib/ops/state/variant_arithmetic.h"

namespace tensorctl {
namespace {

using cpu::Combine;

// Has the sign of `a`.
constexpr auto kTruncateMod = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return a - cpu::Quotient(a, b) * b;
  } else {
    return std::fmod(a, b);
  }
};

// Has the sign of `b`.
constexpr auto kFloorMod = []<class T>(T a, T b) -> T {
  const T remainder = kTruncateMod(a, b);
  return remainder != 0 && (remainder > 0) != (b > 0) ? remainder + b : remainder;
};

constexpr auto kFloorDiv = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    const T remainder = kTruncateMod(a, b);
    return cpu::Quotient(a, b) - (remainder != 0 && (remainder > 0) != (b > 0) ? 1 : 0);
  } else {
    return std::floor(a / b);
  }
};

constexpr auto kTruncateDiv = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return cpu::Quotient(a, b);
  } else {
    return std::trunc(a / b);
  }
};

constexpr auto kPow = []<class T>(T base, T exponent) -> T {
  if constexpr (std::is_integral_v<T>) {
    if (exponent < 0) Fail("an integer cannot be raised to the negative power {}", static_cast<int64_t>(exponent));
    T power = 1;
    for (; exponent != 0; exponent >>= 1, base *= base) power *= (exponent & 1) != 0 ? base : 1;
    return power;
  } else {
    return exponent == T() ? T(1) : std::pow(base, exponent);
  }
};

constexpr auto kSquaredDifference = []<class T>(T a, T b) -> T {
  if constexpr (kIsComplex<T>) {
    return std::norm(a - b);
  } else {
    return (a - b) * (a - b);
  }
};

// As in TensorFlow, a shift is clamped to less than the width.
template <class T>
int ShiftCount(T count) {
  return static_cast<int>(std::clamp<T>(count, 0, 8 * sizeof(T) - 1));
}

constexpr auto kLeftShift = []<class T>(T x, T count) -> T { return static_cast<uint64_t>(x) << ShiftCount(count); };
constexpr auto kRightShift = []<class T>(T x, T count) -> T { return x >> ShiftCount(count); };

// Shape arithmetic such as [?, 7, 7] * [1, 2, 2] keeps what is known.
template <class Function>
void InferIntegerArithmetic(InferContext& c) {
  InferBroadcast(c);
  if (c.input(0).elements.empty() && c.input(1).elements.empty()) return;
  const std::optional<PartialInts> a = c.input(0).KnownElements();
  const std::optional<PartialInts> b = c.input(1).KnownElements();
  if (!a || !b || (a->size() != 1 && b->size() != 1 && c.shape(0) != c.shape(1))) return;
  PartialInts& result = c.output(0).elements;
  result.resize(c.output(0).shape.size());
  for (size_t i = 0; i < result.size(); ++i) {
    const std::optional<int64_t>& x = (*a)[i % a->size()];
    const std::optional<int64_t>& y = (*b)[i % b->size()];
    if (!x || !y) continue;
    const int64_t exact = Function()(*x, *y);
    result[i] = c.dtype(0) == DType::kInt32 ? static_cast<int32_t>(exact) : exact;
  }
}

Kernel CombineCpu(const PrepareContext& c) {
  return ElementwiseKernel(c, cpu::CombineLoop(static_cast<Combine>(c.op().variant), c.dtype(0)));
}

template <class Function>
constexpr OpDef Combining(std::string_view name, std::string_view attrs, Combine how, Function /*on_known_elements*/) {
  return {name, "x: T; y: T", "z: T", attrs, InferIntegerArithmetic<Function>, CombineCpu, 0, static_cast<int>(how)};
}

template <DTypeSet kSet, class Function>
constexpr OpDef Dividing(std::string_view name, std::string_view attrs, Function function) {
  OpDef op = Binary<kSet>(name, attrs, function);
  op.infer = InferIntegerArithmetic<Function>;
  return op;
}

void InferComplex(InferContext& c) {
  const DType whole = c.dtype(0) == DType::kFloat32 ? DType::kComplex64 : DType::kComplex128;
  Require(c.output(0).dtype == whole, "two {} make a {}, but Tout is {}", c.dtype(0), whole, c.output(0).dtype);
  InferBroadcast(c);
}

using MakeComplex = decltype([](auto real, auto imag) { return std::complex(real, imag); });

int ChannelAxis(const NodeContext& c) {
  const auto* format = c.attrs().FindAs<std::string>("data_format");
  return format != nullptr && *format == "NCHW" ? 1 : -1;
}

void InferBiasAdd(InferContext& c) {
  Shape shape = c.ShapeOfRankBetween(0, 2);
  const int64_t channels = c.ShapeOfRank(1, 1)[0];
  const int axis = ChannelAxis(c);
  Require(Compatible(shape[axis], channels), "value {} has {} channels, but bias has {}", shape, shape[axis], channels);
  if (channels != kUnknownDim) shape.Set(axis, channels);
  c.set_shape(0, shape);
}

Kernel BiasAddCpu(const PrepareContext& c) {
  Shape bias = c.shape(1);
  while (ChannelAxis(c) == 1 && bias.rank() < c.shape(0).rank() - 1) bias.Append(1);
  return ElementwiseKernel(c, {c.shape(0), bias}, cpu::CombineLoop(Combine::kAdd, c.dtype(0)));
}

void InferAddN(InferContext& c) { c.set_shape(0, c.MergedShape(0, c.num_inputs())); }

Kernel AddNCpu(const PrepareContext& c) {
  if (c.dtype(0) == DType::kVariant) {
    return [](RunContext& r) {
      Tensor sum = r.input(0);
      for (int i = 1; i < r.num_inputs(); ++i) sum = AddVariants(sum, r.input(i));
      r.set_output(0, sum);
    };
  }
  return [add = cpu::CombineLoop(Combine::kAdd, c.dtype(0))](RunContext& r) {
    if (r.num_inputs() == 1) return r.set_output(0, r.Take(0));
    Tensor& sum = r.output(0);
    ParallelFor(sum.size(), r.num_inputs(), [&](int64_t begin, int64_t end) {
      constexpr int64_t kBlock = 2048;  // Stays in the cache while every input is added to it.
      for (; begin < end; begin += kBlock) {
        const size_t at = begin * sum.element_size();
        for (int i = 1; i < r.num_inputs(); ++i) {
          const Tensor& so_far = i == 1 ? r.input(0) : sum;
          add(std::min(kBlock, end - begin), sum.mutable_bytes() + at, so_far.bytes() + at, r.input(i).bytes() + at,
              nullptr);
        }
      }
    });
  };
}

constexpr std::string_view kNumberAttr = "T: {real, complex}";
constexpr auto kQuotient = [](int64_t a, int64_t b) { return cpu::Quotient(a, b); };

constexpr OpDef kOps[] = {
    Combining("Add", "T: {floats, complex, signed, uint8, string}", Combine::kAdd, std::plus<>())
        .Computing(FloatFunction::kAdd)
        .AliasOf("AddV2"),
    Combining("AddV2", kNumberAttr, Combine::kAdd, std::plus<>()).Computing(FloatFunction::kAdd),
    Combining("Sub", kNumberAttr, Combine::kSubtract, std::minus<>()).Computing(FloatFunction::kSub),
    Combining("Mul", kNumberAttr, Combine::kMultiply, std::multiplies<>()).Computing(FloatFunction::kMul),
    Combining("Div", kNumberAttr, Combine::kDivide, kQuotient).Computing(FloatFunction::kDiv),
    Combining("RealDiv", kNumberAttr, Combine::kDivide, kQuotient).Computing(FloatFunction::kDiv),
    Combining("Minimum", "T: {real}", Combine::kMin, [](int64_t a, int64_t b) { return std::min(a, b); })
        .Computing(FloatFunction::kMinimum),
    Combining("Maximum", "T: {real}", Combine::kMax, [](int64_t a, int64_t b) { return std::max(a, b); })
        .Computing(FloatFunction::kMaximum),
    Dividing<kReals>("FloorDiv", kNumberAttr, kFloorDiv).Computing(FloatFunction::kFloorDiv),
    Dividing<kReals>("TruncateDiv", kNumberAttr, kTruncateDiv),
    Dividing<kReals>("FloorMod", "T: {real}", kFloorMod),
    Dividing<kFloats | kIndexTypes>("Mod", "T: {floats, index}", kTruncateMod),
    Dividing<kFloats | kIndexTypes>("TruncateMod", "T: {floats, index}", kTruncateMod),
    Binary<kInexact | kSignedInts>("Pow", "T: {floats, complex, signed}", kPow).Computing(FloatFunction::kPow),
    Binary<kInexact | kIndexTypes>("SquaredDifference", "T: {floats, complex, index}", kSquaredDifference)
        .Computing(FloatFunction::kSquaredDifference),
    Binary<kInexact>("DivNoNan", kInexactAttr, []<class T>(T x, T y) { return y == T() ? T() : x / y; })
        .Computing(FloatFunction::kDivNoNan),
    Binary<kInexact>("MulNoNan", kInexactAttr, []<class T>(T x, T y) { return y == T() ? T() : x * y; })
        .Computing(FloatFunction::kMulNoNan),
    Binary<kInexact>("Xdivy", kInexactAttr, []<class T>(T x, T y) { return x == T() ? T() : x / y; })
        .Computing(FloatFunction::kXdivy),
    Binary<kInexact>("Xlogy", kInexactAttr, []<class T>(T x, T y) { return x == T() ? T() : x * std::log(y); })
        .Computing(FloatFunction::kXlogy),
    Binary<kInexact>("Xlog1py", kInexactAttr, []<class T>(T x, T y) { return x == T() ? T() : x * Log1p(y); })
        .Computing(FloatFunction::kXlog1py),
    Binary<kFloats>(
        "Atan2", kFloatAttr, [](auto y, auto x) { return std::atan2(y, x); }, "y: T; x: T")
        .Computing(FloatFunction::kAtan2),
    Binary<kFloats>(
        "NextAfter", "T: {float32, float64} = float32", [](auto x, auto y) { return std::nextafter(x, y); },
        "x1: T; x2: T", "output: T"),
    Binary<kInts>("BitwiseAnd", "T: {ints}", std::bit_and<>()),
    Binary<kInts>("BitwiseOr", "T: {ints}", std::bit_or<>()),
    Binary<kInts>("BitwiseXor", "T: {ints}", std::bit_xor<>()),
    Binary<kInts>("LeftShift", "T: {ints}", kLeftShift),
    Binary<kInts>("RightShift", "T: {ints}", kRightShift),
    {"Complex", "real: T; imag: T", "out: Tout", "T: {float32, float64} = float32; Tout: {complex} = complex64",
     InferComplex, ElementwiseCpu<MakeComplex, kFloats, 2>},
    {"BiasAdd", "value: T; bias: T", "output: T", "T: {number}; data_format: {'NHWC', 'NCHW'} = 'NHWC'", InferBiasAdd,
     BiasAddCpu},
    OpDef{"BiasAddV1", "value: T; bias: T", "output: T", "T: {number}", InferBiasAdd, BiasAddCpu}.AliasOf("BiasAdd"),
    {"AddN", "inputs: N * T", "sum: T", "N: int >= 1; T: {number, variant}", InferAddN, AddNCpu},
    OpDef{"AccumulateNV2", "inputs: N * T", "sum: T", "N: int >= 1; T: {number}; shape: shape", InferAddN, AddNCpu}
        .AliasOf("AddN"),
};

}  // namespace

std::span<const OpDef> BinaryOps() { return kOps; }

}  // namespace tensorctl
