#include "lib/base/quantization.h"

#include <cmath>
#include <limits>

#include "lib/base/cast.h"
#include "lib/base/dispatch.h"

namespace tensorctl {
namespace {

constexpr DTypeSet kQuantizedStorage{DType::kInt8, DType::kUInt8, DType::kInt16, DType::kInt32};

}  // namespace

std::string ToString(const Quantization& quantization) {
  if (quantization.is_per_channel())
    return fmt::format("{} scales on axis {}", quantization.scales.size(), quantization.axis);
  return fmt::format("scale {}, zero point {}", quantization.scale(), quantization.zero_point());
}

IntegerRange IntegerRangeOf(DType dtype) {
  return Dispatch<kQuantizedStorage>(StorageType(dtype), []<class T>() {
    return IntegerRange{std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()};
  });
}

int32_t QuantizeValue(float real, float scale, int32_t zero_point, IntegerRange range) {
  const double rounded = static_cast<double>(std::round(real / scale)) + zero_point;
  return static_cast<int32_t>(std::fmin(std::fmax(rounded, range.lowest), range.highest));
}

void ForEachChannelRun(const Shape& shape, const Quantization& quantization,
                       FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  if (!quantization.is_per_channel()) return visit(0, shape.size(), 0);
  const int64_t channels = std::ssize(quantization.scales);
  Require(shape[quantization.axis] == channels, "its shape is {}, but it has {}", shape, ToString(quantization));
  const int64_t inner = shape.size(quantization.axis + 1, shape.rank());
  for (int64_t run = 0, size = shape.size(); run * inner < size; ++run) visit(run * inner, inner, run % channels);
}

Tensor Quantize(const Tensor& real, const Quantization& quantization, DType dtype) {
  const IntegerRange range = IntegerRangeOf(dtype);
  const Tensor floats = Cast(real.Aligned(), DType::kFloat32);
  Tensor quantized(DType::kInt32, real.shape());
  ForEachChannelRun(real.shape(), quantization, [&](int64_t first, int64_t count, int64_t channel) {
    for (int64_t i = first; i < first + count; ++i) {
      quantized.mutable_data<int32_t>()[i] =
          QuantizeValue(floats.data<float>()[i], quantization.scale(channel), quantization.zero_point(channel), range);
    }
  });
  return Cast(quantized, StorageType(dtype)).Reinterpreted(dtype, real.shape());
}

Tensor Dequantize(const Tensor& quantized, const Quantization& quantization) {
  const Tensor aligned = quantized.Aligned();
  Tensor real(DType::kFloat32, quantized.shape());
  Dispatch<kQuantizedStorage>(StorageType(quantized.dtype()), [&]<class T>() {
    ForEachChannelRun(real.shape(), quantization, [&](int64_t first, int64_t count, int64_t channel) {
      const T* from = aligned.data<T>() + first;
      float* to = real.mutable_data<float>() + first;
      const float scale = quantization.scale(channel);
      const int32_t zero_point = quantization.zero_point(channel);
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i] - zero_point) * scale;
    });
  });
  return real;
}

}  // namespace tensorctl
