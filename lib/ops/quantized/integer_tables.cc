// Functions of one quantized value, each computed as LiteRT's reference kernel computes it.
#include <cmath>
#include <functional>
#include <numbers>

#include "lib/base/cast.h"
#include "lib/ops/quantized/integer.h"

namespace tensorctl {
namespace {

// From an input less its zero point to a result less its own, which is clamped afterwards.
using StepFunction = std::function<int64_t(int32_t)>;
using RealFunction = float (*)(float);

RealFunction RealFunctionOf(Arithmetic arithmetic) {
  switch (arithmetic) {
    case Arithmetic::kLogistic:
      return [](float x) { return 1 / (1 + std::exp(-x)); };
    case Arithmetic::kTanh:
      return [](float x) { return std::tanh(x); };
    case Arithmetic::kElu:
      return [](float x) { return x < 0 ? std::expm1(x) : x; };
    case Arithmetic::kExp:
      return [](float x) { return std::exp(x); };
    case Arithmetic::kLog:
      return [](float x) { return x > 0 ? std::log(x) : -HUGE_VALF; };
    case Arithmetic::kRsqrt:
      return [](float x) { return x > 0 ? 1 / std::sqrt(x) : HUGE_VALF; };
    case Arithmetic::kGelu:
      return [](float x) { return 0.5F * x * std::erfc(x * static_cast<float>(-1 / std::numbers::sqrt2)); };
    case Arithmetic::kGeluTanh:
      return [](float x) { return 0.5F * x * (1 + std::tanh(0.7978845608F * (x + 0.044715F * x * x * x))); };
    default:
      return [](float x) { return x * std::clamp(x + 3, 0.0F, 6.0F) / 6; };
  }
}

int64_t RoundedSteps(float steps) { return std::llround(std::fmin(std::fmax(steps, -0x1p20F), 0x1p20F)); }

// In int16, on inputs with 7 more bits. The second product truncates, which cancels the bias of the others.
StepFunction FixedHardSwish(float from, float to) {
  const auto mantissa_of = [](Multiplier by) { return Saturated<int16_t>((int64_t{by.mantissa} + (1 << 15)) >> 16); };
  const Multiplier to_output = Multiplier::Of(from / 128 / to);
  const Multiplier to_ramp = Multiplier::Of(from / 128 / (3.0F / 32768));
  return [=](int32_t steps) {
    const auto x = static_cast<int16_t>(steps * 128);
    const int last_bit = std::min(to_ramp.left_shift(), 1);
    int64_t ramp =
        FractionProduct(Saturated<int16_t>(int64_t{x} << (to_ramp.left_shift() - last_bit)), mantissa_of(to_ramp));
    ramp = (RoundingShift(Saturated<int16_t>(ramp << last_bit), to_ramp.right_shift()) + 32768) >> 1;
    const int64_t product = ramp * FractionProduct(x, mantissa_of(to_output)) / 32768;
    return RoundingShift(product << to_output.left_shift(), to_output.right_shift());
  };
}

StepFunction FixedRsqrt(float from, float to) {
  constexpr int kExtraBits = 20;
  Multiplier by = Multiplier::Of(1.0 / (std::sqrt(from) * to));
  by.exponent = std::max(by.exponent - kExtraBits, -31);
  return [by](int32_t x) -> int64_t {
    if (x <= 0) return 1 << 16;
    const Multiplier root = InverseSquareRoot(x);
    return Rescale(Rescale(1, {root.mantissa, root.exponent + kExtraBits}), by);
  };
}

// For int16. Both interpolate in a table of the logistic function that has 24 samples a unit, each moved by
// half the error at the middle of its step.
StepFunction FixedSquashing(float from, bool is_tanh) {
  double gain = from * 4096.0 * 3;
  int shift = 0;
  for (; gain <= 32767.0 / 2 && shift <= 30; ++shift) gain *= 2;
  std::vector<int64_t> samples(256, 65535);
  const auto logistic = [](double at) { return 65536 / (1 + std::exp(-at / 24)); };
  for (int i = 0; i < 255; ++i)
    samples[i] = std::llround(logistic(i) + (logistic(i + 0.5) - (logistic(i) + logistic(i + 1)) / 2) / 2);
  return [=, mantissa = static_cast<int64_t>(std::min(gain, 0x1p30))](int32_t steps) {
    const int64_t x = (steps * mantissa + (int64_t{1} << shift >> 1)) >> shift;
    const int bits = is_tanh ? 8 : 9;
    const int64_t index = std::abs(x) >> bits;
    const int64_t rest = std::abs(x) & ((1 << bits) - 1);
    const int64_t y = index >= 255 ? (is_tanh ? 0xffff << 8 : 0x7fff << 10)
                                   : (samples[index] << bits) + rest * (samples[index + 1] - samples[index]);
    if (is_tanh) return (x >= 0 ? y - (1 << 23) + 128 : (1 << 23) - y + 127) >> 8;
    return (x >= 0 ? y + 512 : (1 << 25) - y + 511) >> 10;
  };
}

StepFunction StepFunctionOf(const IntegerParameters& function, bool is_wide) {
  const float from = function.inputs[0].scale();
  const float to = function.output.scale();
  const Multiplier same = Multiplier::Of(double{from} / to);
  switch (function.arithmetic) {
    case Arithmetic::kConcatenation:
      return [gain = from * (1 / to), zero = static_cast<float>(function.inputs[0].zero_point())](int32_t x) {
        return RoundedSteps((static_cast<float>(x) + zero) * gain - zero * gain);
      };
    case Arithmetic::kRequantize:
    case Arithmetic::kClamp:
      return [same](int32_t x) { return Rescale(x, same); };
    case Arithmetic::kAbs:
      return [same](int32_t x) { return Rescale(std::abs(x), same); };
    case Arithmetic::kLeakyRelu:
      return [same, sloped = Multiplier::Of(double{from} * function.factor / to)](int32_t x) {
        return Rescale(x, x >= 0 ? same : sloped);
      };
    case Arithmetic::kSqrt:  // It truncates.
      return [=](int32_t x) {
        return RoundedSteps(std::trunc(std::sqrt(from * static_cast<float>(std::max(x, 0))) / to));
      };
    default:
      break;
  }
  const RealFunction real = RealFunctionOf(function.arithmetic);
  const auto is = [&](auto... kinds) { return ((function.arithmetic == kinds) || ...); };
  if (!is_wide && is(Arithmetic::kHardSwish)) return FixedHardSwish(from, to);
  if (!is_wide && is(Arithmetic::kRsqrt)) return FixedRsqrt(from, to);
  if (is_wide && is(Arithmetic::kLogistic, Arithmetic::kTanh) && to == 0x1p-15F)
    return FixedSquashing(from, is(Arithmetic::kTanh));
  if (is_wide && is(Arithmetic::kExp, Arithmetic::kLog, Arithmetic::kRsqrt, Arithmetic::kGelu, Arithmetic::kGeluTanh)) {
    return [sampled = SampledFunction<float>(from, 0, to, real)](int32_t x) { return sampled(Saturated<int16_t>(x)); };
  }
  return [=](int32_t x) { return RoundedSteps(real(from * static_cast<float>(x)) * (1 / to)); };
}

}  // namespace

Tensor IntegerTable(const IntegerParameters& function, DType input, DType output) {
  const StepFunction steps = StepFunctionOf(function, input == DType::kInt16 && output == DType::kInt16);
  const IntegerRange inputs = IntegerRangeOf(input);
  std::vector<int32_t> results(inputs.highest - inputs.lowest + 1);
  for (int32_t x = inputs.lowest; x <= inputs.highest; ++x) {
    const int64_t result = steps(x - function.inputs[0].zero_point()) + function.output.zero_point();
    results[x & (results.size() - 1)] =
        static_cast<int32_t>(std::clamp<int64_t>(result, function.range.lowest, function.range.highest));
  }
  return Cast(Tensor::Vector(std::move(results)), output);
}

}  // namespace tensorctl
