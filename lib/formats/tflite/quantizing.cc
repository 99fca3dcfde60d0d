#include "lib/formats/tflite/quantizing.h"

#include <limits>

namespace tensorctl::tflite {
namespace {

// int16 travels as int32.
DType QuantizedTypeOf(DType dtype) {
  return dtype == DType::kInt8 ? DType::kQInt8 : dtype == DType::kUInt8 ? DType::kQUInt8 : DType::kQInt32;
}

Expr ApplyUniform(std::string_view op, const Expr& x, const Quantization& quantization, DType integers, DType result,
                  Arithmetic arithmetic) {
  const bool is_per_channel = quantization.is_per_channel();
  const Shape shape = is_per_channel ? Shape{std::ssize(quantization.scales)} : Shape();
  const IntegerRange range = IntegerRangeOf(integers);
  return Apply(op,
               {x, ConstantBeside(x, Tensor::Vector(quantization.scales).Reshaped(shape)),
                ConstantBeside(x, Tensor::Vector(quantization.zero_points).Reshaped(shape))},
               {{"Tout", result},
                {"quantization_axis", int64_t{is_per_channel ? quantization.axis : -1}},
                {"quantization_min_val", int64_t{range.lowest}},
                {"quantization_max_val", int64_t{range.highest}},
                {std::string(kArithmeticAttr), NameOf(arithmetic)}});
}

}  // namespace

Expr Dequantized(const Expr& integers, const Quantization& quantization, Arithmetic arithmetic) {
  if (integers.dtype() == DType::kInt64)
    return CastTo(integers, DType::kFloat32) * ConstantBeside(integers, Tensor::Vector(quantization.scales));
  const DType stored = QuantizedTypeOf(integers.dtype());
  const Expr tagged = Apply("Bitcast", {CastTo(integers, StorageType(stored))}, {{"type", stored}});
  return ApplyUniform("UniformDequantize", tagged, quantization, integers.dtype(), DType::kFloat32, arithmetic);
}

Expr Quantized(const Expr& real, const Quantization& quantization, DType dtype, Arithmetic arithmetic) {
  const DType stored = QuantizedTypeOf(dtype);
  const Expr tagged =
      ApplyUniform("UniformQuantize", CastTo(real, DType::kFloat32), quantization, dtype, stored, arithmetic);
  return CastTo(Apply("Bitcast", {tagged}, {{"type", StorageType(stored)}}), dtype);
}

Quantization QuantizationOfSums(const Quantization& x, const Quantization& weights) {
  Quantization sums{weights.scales, std::vector<int32_t>(weights.scales.size())};
  for (float& scale : sums.scales) scale = std::max(scale * x.scale(), std::numeric_limits<float>::min());
  return sums;
}

Expr LookUp(const Expr& table, const Expr& integers) {
  const Expr indexes = CastTo(integers, DType::kInt32) - IntegerRangeOf(integers.dtype()).lowest;
  return Gather(table, indexes, 0);
}

}  // namespace tensorctl::tflite
