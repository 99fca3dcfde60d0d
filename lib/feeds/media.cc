#include "lib/feeds/media.h"

#include <algorithm>
#include <cmath>

#include "lib/base/cast.h"
#include "lib/base/exact_cast.h"
#include "lib/codecs/image.h"
#include "lib/codecs/wav.h"
#include "lib/ops/image/resize.h"

namespace tensorctl {
namespace {

Tensor Resized(const Tensor& pixels, const Shape& size) {
  if (!size.is_known()) return Cast(pixels, DType::kFloat32);
  Tensor resized(DType::kFloat32, {1, size[0], size[1], pixels.dim(2)});
  ResizeBilinear(pixels.Reshaped(Shape{1} + pixels.shape()), PixelGrid::kHalfPixelCenters, resized);
  return resized.Reshaped(resized.shape().Slice(1));
}

Tensor Pixels(std::string_view bytes, DType dtype, const PixelOptions& options) {
  const int channels = options.channel_count();
  Tensor image = Resized(DecodeImage(bytes, channels), options.size);
  const std::span<float> values = image.mutable_values<float>();
  for (size_t i = 0; options.channels == PixelOptions::kBgr && i < values.size(); i += 3)
    std::swap(values[i], values[i + 2]);
  for (size_t i = 0; kInts.contains(StorageType(dtype)) && i < values.size(); ++i) values[i] = std::round(values[i]);
  for (int k = 0; k < channels; ++k) {
    const float mean = options.mean[k % options.mean.size()];
    const float scale = options.scale[k % options.scale.size()];
    for (size_t i = k; i < values.size(); i += channels) values[i] = (values[i] - mean) * scale;
  }
  return ExactCast(image, dtype);
}

}  // namespace

bool IsMedia(std::string_view bytes) { return IsWav(bytes) || ImageFileTypeOf(bytes) != ImageFileType::kNone; }

bool IsPlainImage(std::string_view bytes, const PixelOptions& options) {
  const PixelOptions plain;
  return ImageFileTypeOf(bytes) != ImageFileType::kNone && options.mean == plain.mean && options.scale == plain.scale;
}

Tensor MediaTensor(std::string_view bytes, DType dtype, const PixelOptions& options) {
  if (dtype == DType::kString) return Tensor::Scalar(std::string(bytes));
  return IsWav(bytes) ? ExactCast(DecodeWav(bytes).samples, dtype) : Pixels(bytes, dtype, options);
}

void RequireImageFits(const Tensor& image, const Shape& declared) {
  if (image.rank() != 3 || (declared.rank() != 3 && declared.rank() != 4)) return;
  const Shape wanted = declared.Slice(declared.rank() - 3);
  const int64_t channels = wanted[2] == kUnknownDim ? image.dim(2) : wanted[2];
  if (channels != 1 && channels != 3 && channels != 4) return;
  const int64_t height = wanted[0] == kUnknownDim ? image.dim(0) : wanted[0];
  const int64_t width = wanted[1] == kUnknownDim ? image.dim(1) : wanted[1];
  std::string flags;
  if (height != image.dim(0) || width != image.dim(1)) flags += fmt::format(" --resize {}x{}", height, width);
  if (channels != image.dim(2))
    flags += channels == 1 ? " --channels gray" : channels == 3 ? " --channels rgb" : " --channels rgba";
  Require(flags.empty(), "the image is {}, but the input takes {}; use{}", image.shape(), declared, flags);
}

Tensor WithBatchAxis(const Tensor& value, const Shape& declared, bool is_example) {
  if (!declared.has_rank() && is_example && value.dtype() != DType::kString)
    return value.Reshaped(Shape{1} + value.shape());
  if (declared.rank() <= value.rank()) return value;
  return value.Reshaped(value.size() == 1 ? Shape(std::vector<int64_t>(declared.rank(), 1)) : Shape{1} + value.shape());
}

}  // namespace tensorctl
