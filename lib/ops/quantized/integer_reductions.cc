// Integer ops whose results each depend on many values: softmax, L2 normalization, sums and means. See integer.h.
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/cpu/simd/bytes.h"
#include "lib/base/cast.h"
#include "lib/ops/core/delegate.h"
#include "lib/ops/geometry.h"
#include "lib/ops/quantized/integer.h"

namespace tensorctl {
namespace {

// Changes a row of quantized values into results, which are clamped afterwards.
using IntegerRowFunction = std::function<void(std::span<int32_t>)>;

// The exponentials have 5 integer bits before, and their sum 12.
IntegerRowFunction ByteSoftmax(const IntegerParameters& parameters, DType result) {
  const Multiplier by =
      Multiplier::Of(std::min(double{parameters.factor} * parameters.inputs[0].scale() * 0x1p26, 0x1p31 - 1));
  const double farthest = std::floor(std::ldexp(31, 26 - by.exponent));
  std::vector<int32_t> exps(256);
  for (int distance = 0; distance < 256 && distance <= farthest; ++distance)
    exps[distance] = ExpOfNegative(Rescale(-distance, by), 5);
  return [exps, bits = 8 * static_cast<int>(SizeOf(result)),
          lowest = IntegerRangeOf(result).lowest](std::span<int32_t> row) {
    const int32_t largest = std::ranges::max(row);
    int64_t total = 0;
    for (int32_t& x : row) {
      x = exps[largest - x];
      total += RoundingShift(x, 12);
    }
    const int top_bit = std::bit_width(static_cast<uint64_t>(total)) - 1;
    const int64_t normalized = top_bit > 31 ? total >> (top_bit - 31) : total << (31 - top_bit);
    const int32_t reciprocal = OneOverOnePlus(static_cast<int32_t>(normalized - (int64_t{1} << 31)));
    for (int32_t& x : row)
      x = static_cast<int32_t>(RoundingShift(FractionProduct(reciprocal, x), top_bit + 12 - bits)) + lowest;
  };
}

// exp is sampled from -10 to 0, and 1 / (1 + x) from 0 to 1.
IntegerRowFunction ShortSoftmax(const IntegerParameters& parameters) {
  constexpr double kSteps = 65535;
  const SampledFunction<double> exp(10 / kSteps, 32767, 2 / kSteps, [](double x) { return std::exp(x); });
  const SampledFunction<double> inverse(1 / kSteps, -32768, 2 / kSteps, [](double x) { return 1 / (1 + x); });
  const Multiplier by = Multiplier::Of(parameters.inputs[0].scale() * parameters.factor / (10 / kSteps));
  return [=](std::span<int32_t> row) {
    const int32_t largest = std::ranges::max(row);
    int64_t total = 0;
    for (int32_t& x : row) {
      x = exp(Saturated<int16_t>(int64_t{Rescale(x - largest, by)} + 32767));
      total += x;
    }
    const int top_bit = std::max<int>(std::bit_width(static_cast<uint64_t>(total)) - 1, 1);
    const int64_t reciprocal = inverse(Saturated<int16_t>(RoundingShift(total << 16, top_bit) - 3 * 32768));
    for (int32_t& x : row) x = static_cast<int32_t>(RoundingShift(x * reciprocal, top_bit));
  };
}

IntegerRowFunction ByteL2Normalization(const IntegerParameters& parameters) {
  return [from = parameters.inputs[0].zero_point(), to = parameters.output.zero_point()](std::span<int32_t> row) {
    int64_t total = 0;
    for (const int64_t x : row) total += (x - from) * (x - from);
    const Multiplier by = InverseSquareRoot(Saturated<int32_t>(total));
    const bool is_unsigned = to > 0;
    for (int32_t& x : row)
      x = to + (is_unsigned ? Rescale(128 * (x - from), by) : Rescale(x - from, {by.mantissa, by.exponent + 7}));
  };
}

Kernel IntegerRowsCpu(const PrepareContext& c) {
  const IntegerParameters& parameters = IntegerParametersOf(c);
  const IntegerRowFunction function = parameters.arithmetic == Arithmetic::kL2Normalization
                                          ? ByteL2Normalization(parameters)
                                      : c.dtype(0) == DType::kInt16 ? ShortSoftmax(parameters)
                                                                    : ByteSoftmax(parameters, c.output(0).dtype);
  return [function, length = c.shape(0)[-1], range = parameters.range](RunContext& r) {
    Tensor wide = Cast(r.input(0), DType::kInt32);
    ParallelFor(wide.size() / length, 100 + 6 * static_cast<double>(length), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const std::span<int32_t> row = wide.mutable_values<int32_t>().subspan(i * length, length);
        function(row);
        for (int32_t& x : row) x = std::clamp(x, range.lowest, range.highest);
      }
    });
    CastElements(wide, r.output(0));
  };
}

void InferIntegerSum(InferContext& c) {
  const Tensor* axes = c.value(1);
  const Delegate sum(c, "Sum", {"keep_dims"});
  c.set_shape(
      0, sum.Infer({{DType::kInt32, c.shape(0)}, axes != nullptr ? TensorInfo::OfValue(*axes) : c.input(1)}).shape);
}

// From [outer, length, inner] to [outer, inner].
Tensor SumAlongAxis(const Tensor& x, const ReductionPass& pass) {
  Tensor sums = Tensor::Zeros(DType::kInt32, {x.size() / pass.length});
  ParallelFor(
      sums.size() / pass.inner, static_cast<double>(pass.length * pass.inner) / 4, [&](int64_t begin, int64_t end) {
        Dispatch<DTypeSet{DType::kInt8, DType::kUInt8, DType::kInt16, DType::kInt32}>(x.dtype(), [&]<class T>() {
          for (int64_t outer = begin; outer < end; ++outer) {
            const T* from = x.data<T>() + outer * pass.length * pass.inner;
            int32_t* const to = sums.mutable_data<int32_t>() + outer * pass.inner;
            if (pass.inner == 1) *to = std::accumulate(from, from + pass.length, 0);
            for (int64_t i = 0; pass.inner > 1 && i < pass.length; ++i, from += pass.inner) {
              if constexpr (sizeof(T) == 1) {
                cpu::AccumulateBytes(reinterpret_cast<const std::byte*>(from), std::is_signed_v<T>, pass.inner, to);
              } else {
                std::transform(from, from + pass.inner, to, to, std::plus<>());
              }
            }
          }
        });
      });
  return sums;
}

// A mean's division becomes part of the multiplier.
Kernel IntegerSumCpu(const PrepareContext& c) {
  if (c.shape(0).size() == 0) FailUnsupported("an integer sum of an empty input is not supported");
  const IntegerParameters& parameters = IntegerParametersOf(c);
  const int64_t count = c.shape(0).size() / c.output(0).shape.size();
  Multiplier by = Multiplier::Of(double{parameters.inputs[0].scale()} / parameters.output.scale());
  if (parameters.arithmetic == Arithmetic::kMean) {
    const int shift =
        std::min({static_cast<int>(std::bit_width(static_cast<uint64_t>(count))) - 1, 32, 31 + by.exponent});
    by = {static_cast<int32_t>((int64_t{by.mantissa} << shift) / count), by.exponent - shift};
  }
  return [by, passes = ReductionPasses(c), offset = static_cast<int32_t>(count * parameters.inputs[0].zero_point()),
          result = parameters.Result(c.output(0).dtype)](RunContext& r) {
    Tensor sums = passes.empty() ? Cast(r.input(0), DType::kInt32) : r.input(0);
    for (const ReductionPass& pass : passes) sums = SumAlongAxis(sums, pass);
    for (int32_t& sum : sums.mutable_values<int32_t>())
      sum = std::clamp(Rescale(sum - offset, by) + result.zero_point, result.lowest, result.highest);
    CastElements(sums, r.output(0));
  };
}

constexpr OpDef kOps[] = {
    {"@IntegerRows", "input: T", "output: out_type", "T: {int8, uint8, int16}; out_type: type", InferSameShape,
     IntegerRowsCpu},
    {"@IntegerSum", "input: T; axes: Tidx", "output: T", "T: {int8, uint8, int16}; Tidx: {index}; keep_dims: bool",
     InferIntegerSum, IntegerSumCpu},
};

}  // namespace

std::span<const OpDef> IntegerReductionOps() { return kOps; }

}  // namespace tensorctl
