#include "lib/ops/quantized/integer.h"

#include <algorithm>
#include <cmath>

namespace tensorctl {
namespace {

constexpr std::string_view kArithmeticNames[] = {"float",
                                                 "convolution",
                                                 "dense",
                                                 "matmul",
                                                 "add",
                                                 "mul",
                                                 "squared_difference",
                                                 "prelu",
                                                 "softmax",
                                                 "l2_normalization",
                                                 "mean",
                                                 "sum",
                                                 "average_pool",
                                                 "resize_bilinear",
                                                 "requantize",
                                                 "concatenation",
                                                 "clamp",
                                                 "leaky_relu",
                                                 "abs",
                                                 "hard_swish",
                                                 "logistic",
                                                 "tanh",
                                                 "elu",
                                                 "exp",
                                                 "log",
                                                 "sqrt",
                                                 "rsqrt",
                                                 "gelu",
                                                 "gelu_tanh",
                                                 "dynamic_symmetric",
                                                 "dynamic_asymmetric"};
static_assert(std::size(kArithmeticNames) == static_cast<size_t>(Arithmetic::kDynamicAsymmetric) + 1);

}  // namespace

std::string NameOf(Arithmetic arithmetic) { return std::string(kArithmeticNames[static_cast<int>(arithmetic)]); }

std::optional<Arithmetic> ArithmeticOf(const OpNode& node) {
  const auto* name = node.attrs.FindAs<std::string>(kArithmeticAttr);
  if (name == nullptr) return std::nullopt;
  const auto* found = std::ranges::find(kArithmeticNames, *name);
  if (found == std::end(kArithmeticNames)) FailUnsupported("the integer arithmetic {} is not supported", *name);
  return static_cast<Arithmetic>(found - std::begin(kArithmeticNames));
}

Quantization UniformQuantization(const OpNode& node, const Tensor& scales, const Tensor& zero_points) {
  const Tensor floats = scales.Aligned();
  const Tensor integers = zero_points.Aligned();
  Quantization quantization{{floats.values<float>().begin(), floats.values<float>().end()},
                            {integers.values<int32_t>().begin(), integers.values<int32_t>().end()}};
  if (quantization.is_per_channel()) quantization.axis = static_cast<int>(node.attrs.Int("quantization_axis"));
  for (const float scale : quantization.scales) Require(scale > 0, "a scale is {}, but must be positive", scale);
  return quantization;
}

std::string IntegerParameters::Describe() const {
  std::string text = NameOf(arithmetic);
  for (const Quantization& input : inputs) text += "; " + (input ? ToString(input) : "float32");
  return output ? fmt::format("{} to {}, from {} to {}", text, ToString(output), range.lowest, range.highest) : text;
}

// Each sample is moved by half the error that the line has at the middle of its step.
template <class Real>
SampledFunction<Real>::SampledFunction(Real input_scale, int32_t input_zero_point, Real output_scale,
                                       Real (*function)(Real)) {
  constexpr int kSteps = 512;
  const Real first = input_scale * static_cast<Real>(-32768 - input_zero_point);
  const Real last = input_scale * static_cast<Real>(32767 - input_zero_point);
  const Real step = (last - first) / kSteps;
  const Real gain = 65536 / (output_scale * 32767 + output_scale * 32768);
  const auto add = [&](Real sample) {
    samples_.push_back(static_cast<int16_t>(std::fmin(std::fmax(sample, -32768), 32767)));
  };
  for (int i = 0; i < kSteps; ++i) {
    const Real x = first + static_cast<Real>(i) * step;
    const Real sample = std::round(function(x) * gain);
    const Real on_line = std::round((function(first + static_cast<Real>(i + 1) * step) * gain + sample) / 2);
    add(sample - std::round((on_line - std::round(function(x + step / 2) * gain)) / 2));
  }
  add(std::round(function(last) * gain));
}

template class SampledFunction<float>;
template class SampledFunction<double>;

}  // namespace tensorctl
