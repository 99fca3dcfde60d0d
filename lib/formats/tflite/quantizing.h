// Spells the step between a quantized tensor and its real values; see lib/ops/quantized/integer.h.
#pragma once

#include "lib/formats/builder/expression.h"
#include "lib/ops/quantized/integer.h"

namespace tensorctl::tflite {

Expr Dequantized(const Expr& integers, const Quantization& quantization, Arithmetic arithmetic = Arithmetic::kFloat);
Expr Quantized(const Expr& real, const Quantization& quantization, DType dtype, Arithmetic arithmetic);

// For the sums of `x` times `weights`.
Quantization QuantizationOfSums(const Quantization& x, const Quantization& weights);

// The entry of `table` for each 8-bit or 16-bit integer. The table starts at the dtype's lowest value.
Expr LookUp(const Expr& table, const Expr& integers);

}  // namespace tensorctl::tflite
