#include "lib/codecs/image.h"

#include "lib/codecs/riff.h"

namespace tensorctl {

ImageFileType ImageFileTypeOf(std::string_view bytes) {
  if (bytes.starts_with("\xff\xd8\xff")) return ImageFileType::kJpeg;
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return ImageFileType::kPng;
  if (bytes.starts_with("GIF8")) return ImageFileType::kGif;
  if (IsRiff(bytes, "WEBP")) return ImageFileType::kWebP;
  for (const char* tiff : {"II*\0", "MM\0*", "II+\0", "MM\0+"}) {
    if (bytes.starts_with(std::string_view(tiff, 4))) return ImageFileType::kTiff;
  }
  return bytes.starts_with("BM") ? ImageFileType::kBmp : ImageFileType::kNone;
}

Tensor DecodeImage(std::string_view bytes, int channels) {
  switch (ImageFileTypeOf(bytes)) {
    case ImageFileType::kJpeg:
      return DecodeJpeg(bytes, {.channels = channels});
    case ImageFileType::kPng:
      return DecodePng(bytes, channels, DType::kUInt8);
    case ImageFileType::kBmp:
      return DecodeBmp(bytes, channels);
    case ImageFileType::kGif: {
      Require(channels == 0 || channels == 3, "a GIF gives 3 channels, not {}", channels);
      const Tensor frames = DecodeGif(bytes, true);
      return frames.Reshaped(frames.shape().Slice(1));
    }
    default:
      Fail("its {} bytes are not a JPEG, PNG, GIF, BMP or WebP image", bytes.size());
  }
}

Tensor AllocatePixels(DType dtype, const Shape& shape) {
  constexpr int64_t kMostSamples = int64_t{1} << 29;  // TensorFlow's limit for JPEG.
  Require(shape.size() > 0 && shape.size() < kMostSamples,
          "the image has shape {}, but must have from 1 to 2^29 samples", shape);
  return {dtype, shape};
}

}  // namespace tensorctl
