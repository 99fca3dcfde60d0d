#include "lib/feeds/quantized.h"

#include "lib/base/cast.h"
#include "lib/base/exact_cast.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

constexpr DTypeSet kQuantizedEnds{DType::kInt8, DType::kUInt8, DType::kInt16};

}  // namespace

Tensor ReadForInput(const TensorSource& source, DType dtype, const Quantization* quantization, KindsOfNumbers* seen) {
  const bool wants_reals = dtype == DType::kFloat32;
  if (quantization == nullptr || (!wants_reals && !kQuantizedEnds.contains(dtype))) return source.read(dtype);
  if (source.is_plain_image && (dtype == DType::kInt8 || dtype == DType::kUInt8)) {
    Tensor pixels = source.read(DType::kUInt8).Clone();
    for (uint8_t& pixel : pixels.mutable_values<uint8_t>()) pixel ^= dtype == DType::kInt8 ? 0x80 : 0;
    return pixels.Reinterpreted(dtype, pixels.shape());
  }
  if (source.is_plain_image && wants_reals)
    Fail(ErrorKind::kUsage, "an image needs a --scale here, since the two models' inputs are not quantized alike");
  Tensor value = source.read(DType::kUnknown);
  const bool is_cell = value.dtype() == DType::kString && value.rank() == 0 && !source.json;
  if (is_cell) value = OpenJsonLiteral(Trimmed(value.scalar<std::string>())).read(DType::kUnknown);
  const bool is_real = (kFloats | kHalves).contains(value.dtype());
  if (seen != nullptr) (is_real ? seen->floats : seen->integers) = true;
  if (is_real) return wants_reals ? Cast(value, dtype) : Quantize(value, *quantization, dtype);
  return wants_reals ? Dequantize(ExactCast(value, DType::kInt32), *quantization) : ExactCast(value, dtype);
}

Tensor RealValues(const Model& model, std::string_view tensor, const Tensor& value) {
  const Quantization* quantization = model.QuantizationOf(tensor);
  return quantization != nullptr && kQuantizedEnds.contains(value.dtype()) ? Dequantize(value, *quantization) : value;
}

std::pair<Tensor, Tensor> InCommonUnits(const ModelValue& a, const ModelValue& b) {
  if (HaveSameQuantization(a.model.QuantizationOf(a.tensor), b.model.QuantizationOf(b.tensor)))
    return {a.value, b.value};
  return {RealValues(a.model, a.tensor, a.value), RealValues(b.model, b.tensor, b.value)};
}

}  // namespace tensorctl
