#include "lib/batch/result_picture.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/strided_copy.h"
#include "lib/base/cast.h"
#include "lib/base/text.h"
#include "lib/base/warnings.h"
#include "lib/codecs/image.h"

namespace tensorctl {
namespace {

// As float32 [height, width, channels].
Tensor ChannelsLast(const Tensor& result) {
  const auto counts_channels = [](int64_t dim) { return dim == 1 || dim == 3 || dim == 4; };
  Shape shape = result.shape();
  while (shape.rank() > 3 && shape[0] == 1) shape.Erase(0);
  if (shape.rank() == 2) shape.Append(1);
  Require(
      shape.rank() == 3 && (counts_channels(shape[2]) || counts_channels(shape[0])) &&
          (kReals | kHalves | kBools | kQuantized).contains(result.dtype()),
      "a picture is numbers of shape [height, width] with 1, 3 or 4 channels, but the result is {} {}; for a score per "
      "class, --top-k 1 gives a mask",
      result.dtype(), result.shape());
  Tensor values = Cast(result.Aligned(), DType::kFloat32).Reshaped(shape);
  // Three axes that start with 1 are a batch of one gray picture, unless it would be a sliver.
  if (counts_channels(shape[2]) && !(result.rank() == 3 && shape[0] == 1 && shape[1] > 1 && shape[2] > 1))
    return values;
  Tensor pixels(DType::kFloat32, {shape[1], shape[2], shape[0]});
  cpu::PlanTranspose(shape, {1, 2, 0}).Run(values, pixels);
  return pixels;
}

}  // namespace

std::optional<PictureEncoding> PictureEncodingOf(std::string_view path) {
  if (!HasExtension(path, {".png", ".jpg", ".jpeg"})) return std::nullopt;
  return PictureEncoding{!HasExtension(path, {".png"})};
}

std::string EncodeResultPicture(const Tensor& result, const PictureEncoding& encoding) {
  Tensor pixels = ChannelsLast(result).Clone();
  Require(pixels.size() > 0, "the result is {}, which has no pixels", result.shape());
  const std::span<float> values = pixels.mutable_values<float>();
  Require(std::ranges::none_of(values, [](float value) { return std::isnan(value); }),
          "the result has a NaN, which is no color");
  const auto [least, most] = std::ranges::minmax(values);
  const bool is_float = (kFloats | kHalves).contains(result.dtype());
  const bool is_exact = !is_float && !encoding.range && result.dtype() != DType::kBool;
  const bool is_deep = is_exact && !encoding.is_jpeg && (most > 255 || result.dtype() == DType::kUInt16);
  const float top = is_deep ? 65535 : 255;
  const auto [black, white] = encoding.range.value_or(std::pair(0.0F, result.dtype() == DType::kBool ? 1 : top));
  Require(!is_exact || (least >= 0 && most <= top),
          "the result is from {} to {}, which the picture cannot hold; --pixel-range scales it", least, most);
  if (is_float && !encoding.range && (least < -0.5F || most > 255.5F || most <= 1)) {
    WarnOnce(fmt::format("a result from {:.3g} to {:.3g} is written as levels from 0 to 255; --pixel-range gives the "
                         "values of black and "
                         "white, such as 0,1",
                         least, most),
             "pixel range");
  }
  for (float& value : values) value = std::clamp(std::round((value - black) * (top / (white - black))), 0.0F, top);
  const Tensor levels = Cast(pixels, is_deep ? DType::kUInt16 : DType::kUInt8);
  return encoding.is_jpeg ? EncodeJpeg(levels, {}) : EncodePng(levels, -1);
}

}  // namespace tensorctl
