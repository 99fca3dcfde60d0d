// Image files, decoded to the pixels that TensorFlow gives: [height, width, channels]. `channels` is 1 for
// gray, 2 for gray and alpha, 3 for RGB, 4 for RGBA, or 0 for what the file has. A damaged file is bad input.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/tensor.h"

namespace tensorctl {

enum class ImageFileType { kNone, kJpeg, kPng, kGif, kBmp, kWebP, kTiff };

ImageFileType ImageFileTypeOf(std::string_view bytes);

// JPEG, PNG, GIF or BMP, as uint8. Of an animation, the first frame.
Tensor DecodeImage(std::string_view bytes, int channels);

struct JpegDecoding {
  int channels = 0;
  int shrink = 1;  // 1, 2, 4 or 8.
  bool smooth_chroma = true;
  bool accurate_dct = false;
  bool allow_truncated = false;
};
Tensor DecodeJpeg(std::string_view bytes, const JpegDecoding& options);
Shape JpegShape(std::string_view bytes);

struct JpegEncoding {
  int quality = 95;
  bool progressive = false;
  bool optimize = false;
  bool subsample_chroma = true;
  bool density_per_cm = false;  // Otherwise per inch.
  int x_density = 300;
  int y_density = 300;
  std::string xmp;
};
std::string EncodeJpeg(const Tensor& image, const JpegEncoding& options);

// The pixels are uint8 or uint16. `compression` is zlib's level, or -1 for its default.
Tensor DecodePng(std::string_view bytes, int channels, DType dtype);
std::string EncodePng(const Tensor& image, int compression);

// [frames, height, width, 3], each frame drawn over the one before.
Tensor DecodeGif(std::string_view bytes, bool first_frame_only);

// [frames, height, width, channels]: RGBA for an animation or with alpha, and otherwise RGB.
Tensor DecodeWebP(std::string_view bytes, bool first_frame_only);

Tensor DecodeBmp(std::string_view bytes, int channels);

// For the decoders: a few bytes of header must not be able to ask for gigabytes.
Tensor AllocatePixels(DType dtype, const Shape& shape);

}  // namespace tensorctl
