#include "lib/codecs/image.h"

#include <cstdlib>

#include "lib/codecs/little_endian.h"

namespace tensorctl {

ImageFileType ImageFileTypeOf(std::string_view bytes) {
  if (bytes.starts_with("\xff\xd8\xff")) return ImageFileType::kJpeg;
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return ImageFileType::kPng;
  if (bytes.starts_with("GIF8")) return ImageFileType::kGif;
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
      Fail("its {} bytes are not a JPEG, PNG, GIF or BMP image", bytes.size());
  }
}

Tensor AllocatePixels(DType dtype, const Shape& shape) {
  constexpr int64_t kMostSamples = int64_t{1} << 29;  // TensorFlow's limit for JPEG.
  Require(shape.size() > 0 && shape.size() < kMostSamples,
          "the image has shape {}, but must have from 1 to 2^29 samples", shape);
  return {dtype, shape};
}

// Rows are padded to 4 bytes, run bottom to top unless the height is negative, and hold BGR or BGRA.
// As in TensorFlow, an 8-bit file's indices are taken for gray levels, and gray from color is the red channel.
Tensor DecodeBmp(std::string_view bytes, int channels) {
  const int64_t first_pixel = FieldAt<uint32_t>(bytes, 10);
  const int64_t width = FieldAt<int32_t>(bytes, 18);
  const int64_t signed_height = FieldAt<int32_t>(bytes, 22);
  const int bits = FieldAt<uint16_t>(bytes, 28);
  const auto compression = FieldAt<uint32_t>(bytes, 30);
  constexpr uint32_t kBitFields = 3;
  if ((bits != 8 && bits != 24 && bits != 32) || (compression != 0 && compression != kBitFields)) {
    FailUnsupported("a BMP of {} bits per pixel and compression {} is not supported", bits, compression);
  }
  Require(width > 0, "the BMP's width is {}", width);
  Require(channels != 2, "a BMP gives 1, 3 or 4 channels, not 2");
  const int stored = bits / 8;
  const int64_t height = std::abs(signed_height);
  const int64_t row_bytes = CeilDiv(width * stored, 4) * 4;
  const int64_t needed = AddDims(first_pixel, MultiplyDims(row_bytes, height)) - (row_bytes - width * stored);
  Require(needed <= std::ssize(bytes), "the BMP has {} bytes, but its pixels need {}", bytes.size(), needed);
  Tensor image = AllocatePixels(DType::kUInt8, {height, width, channels == 0 ? stored : channels});
  const int64_t wanted = image.dim(2);
  auto* out = image.mutable_data<uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    const char* pixel = bytes.data() + first_pixel + (signed_height < 0 ? y : height - 1 - y) * row_bytes;
    for (int64_t x = 0; x < width; ++x, pixel += stored) {
      for (int64_t k = 0; k < wanted; ++k)
        *out++ = k < 3 ? pixel[stored == 1 ? 0 : 2 - k] : stored == 4 ? pixel[3] : 255;
    }
  }
  return image;
}

}  // namespace tensorctl
