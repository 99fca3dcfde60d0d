// Integer networks, such as TFLite's. In a graph each of their ops is spelt with TensorFlow's own:
//
//   UniformQuantize(op(UniformDequantize(x), ...))
//
// An attribute of the UniformQuantize names LiteRT's arithmetic for that op, which differs from the spelling only in
// how it rounds. TensorFlow ignores it. The passes of the stage `stored` follow it, with the ops that are described
// here.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "kernels/cpu/simd/rescaling.h"
#include "lib/base/quantization.h"
#include "lib/ops/core/context.h"

namespace tensorctl {

// Converted models hold this name and those of the values, so none of them may change.
inline constexpr std::string_view kArithmeticAttr = "_tensorctl_arithmetic";

inline constexpr DTypeSet kIntegerActivations{DType::kInt8, DType::kUInt8, DType::kInt16};

enum class Arithmetic : uint8_t {
  kFloat,  // The op is computed as it is spelt, and its result rounded.
  kConvolution,
  kDense,
  kMatMul,
  kAdd,  // Or subtract.
  kMul,
  kSquaredDifference,
  kPrelu,
  kSoftmax,
  kL2Normalization,
  kMean,
  kSum,
  kAveragePool,
  kResizeBilinear,
  // Functions of one value.
  kRequantize,
  kConcatenation,  // Of a part whose quantization is not the whole's.
  kClamp,
  kLeakyRelu,
  kAbs,
  kHardSwish,
  kLogistic,
  kTanh,
  kElu,
  kExp,
  kLog,
  kSqrt,
  kRsqrt,
  kGelu,
  kGeluTanh,
  // These are on the UniformDequantize of some weights. The floats that they meet are quantized as each run goes.
  kDynamicSymmetric,
  kDynamicAsymmetric,
};

std::string NameOf(Arithmetic arithmetic);
// Nothing for a node that has none. One that we do not know is unsupported.
std::optional<Arithmetic> ArithmeticOf(const OpNode& node);

constexpr bool IsFunctionOfOneValue(Arithmetic arithmetic) {
  return Arithmetic::kRequantize <= arithmetic && arithmetic <= Arithmetic::kGeluTanh;
}

// What a UniformQuantize or UniformDequantize says in its last two inputs and its axis.
Quantization UniformQuantization(const OpNode& node, const Tensor& scales, const Tensor& zero_points);

// "@Quantize" and "@Dequantize" have them for plain integers, as do the ops whose names start with "@Integer".
struct IntegerParameters : OpParameters {
  Arithmetic arithmetic = Arithmetic::kFloat;
  std::vector<Quantization> inputs;  // Empty for one that is float32, as `output` may be.
  Quantization output;
  IntegerRange range{};       // Of the results, after any activation.
  std::vector<int64_t> bias;  // By column, in units of the sums. Empty for none.
  float factor = 1;           // A softmax's beta, a leaky ReLU's slope, or -1 for a subtraction.

  std::string Describe() const override;
  cpu::QuantizedResult Result(DType dtype) const { return {dtype, output.zero_point(), range.lowest, range.highest}; }
};

inline const IntegerParameters& IntegerParametersOf(const NodeContext& c) {
  return *c.node().ParametersAs<IntegerParameters>();
}

// The results of a function of one value for all inputs of an 8-bit or 16-bit dtype, by their bits. "@Lookup" takes it.
Tensor IntegerTable(const IntegerParameters& function, DType input, DType output);

// LiteRT's form of a function from int16 to int16: 513 samples, and straight lines between them.
template <class Real>
class SampledFunction {
 public:
  SampledFunction(Real input_scale, int32_t input_zero_point, Real output_scale, Real (*function)(Real));

  int16_t operator()(int16_t x) const {
    const int16_t* const at = &samples_[(x >> 7) + 256];
    return static_cast<int16_t>(at[0] + ((static_cast<int16_t>(at[1] - at[0]) * (x & 127) + 64) >> 7));
  }

 private:
  std::vector<int16_t> samples_;
};

}  // namespace tensorctl
