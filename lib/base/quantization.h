// What the integers of a quantized tensor stand for: real = scale * (quantized - zero point).
#pragma once

#include <cstdint>
#include <vector>

#include "lib/base/function_ref.h"
#include "lib/base/tensor.h"

namespace tensorctl {

// With no scales, the tensor is not quantized. With several, each index of `axis` has its own.
struct Quantization {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int axis = 0;

  explicit operator bool() const { return !scales.empty(); }
  bool is_per_channel() const { return scales.size() > 1; }
  float scale(int64_t channel = 0) const { return scales[is_per_channel() ? channel : 0]; }
  int32_t zero_point(int64_t channel = 0) const { return zero_points[is_per_channel() ? channel : 0]; }

  bool operator==(const Quantization&) const = default;
};

// "scale 0.5, zero point -3", or "16 scales on axis 0".
std::string ToString(const Quantization& quantization);

struct IntegerRange {
  int32_t lowest;
  int32_t highest;

  bool operator==(const IntegerRange&) const = default;
};

// Of int8, uint8, int16 or int32, or their quantized forms.
IntegerRange IntegerRangeOf(DType dtype);

// Rounds halves away from zero, as LiteRT does. NaN gives the lowest value.
int32_t QuantizeValue(float real, float scale, int32_t zero_point, IntegerRange range);

// Between float32 and integers, in plain loops.
Tensor Quantize(const Tensor& real, const Quantization& quantization, DType dtype);
Tensor Dequantize(const Tensor& quantized, const Quantization& quantization);

// Calls visit(first element, count, channel) for each run of elements that have one scale. A shape that does not have
// a channel for each scale is bad input.
void ForEachChannelRun(const Shape& shape, const Quantization& quantization,
                       FunctionRef<void(int64_t, int64_t, int64_t)> visit);

}  // namespace tensorctl
