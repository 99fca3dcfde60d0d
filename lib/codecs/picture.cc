#include "lib/codecs/picture.h"

#include <libexif/exif-data.h>

#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include "lib/base/shared_library.h"
#include "lib/codecs/little_endian.h"
#include "lib/codecs/riff.h"

namespace tensorctl {
namespace {

constexpr std::string_view kExifMark("Exif\0\0", 6);

// A JPEG segment is a marker of two bytes and a big-endian length that counts itself.
std::string_view JpegExif(std::string_view bytes) {
  for (size_t at = 2; at + 4 <= bytes.size() && bytes[at] == '\xff' && bytes[at + 1] != '\xda';) {
    const size_t length = __builtin_bswap16(FieldAt<uint16_t>(bytes, at + 2));
    if (bytes[at + 1] == '\xe1' && bytes.substr(at + 4).starts_with(kExifMark)) return bytes.substr(at + 4, length - 2);
    at += 2 + length;
  }
  return {};
}

// A PNG chunk is a big-endian length, a name, the body and a checksum.
std::string_view PngChunk(std::string_view bytes, std::string_view name) {
  for (size_t at = 8; at + 8 <= bytes.size();) {
    const size_t length = __builtin_bswap32(FieldAt<uint32_t>(bytes, at));
    if (bytes.substr(at + 4, 4) == name) return bytes.substr(at + 8, length);
    at += 12 + length;
  }
  return {};
}

int OrientationIn(std::string_view exif) {
  if (exif.empty()) return 1;
  const std::string marked = std::string(exif.starts_with(kExifMark) ? "" : kExifMark).append(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      TENSORCTL_FROM(EXIF, exif_data_new_from_data)(reinterpret_cast<const unsigned char*>(marked.data()),
                                                    marked.size()),
      TENSORCTL_FROM(EXIF, exif_data_unref));
  if (data == nullptr) return 1;
  const ExifEntry* entry = TENSORCTL_FROM(EXIF, exif_content_get_entry)(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return TENSORCTL_FROM(EXIF, exif_get_short)(entry->data, TENSORCTL_FROM(EXIF, exif_data_get_byte_order)(data.get()));
}

Tensor OnlyFrame(const Tensor& frames) { return frames.Reshaped(frames.shape().Slice(1)); }

StoredPicture DecodeStored(std::string_view bytes) {
  switch (ImageFileTypeOf(bytes)) {
    case ImageFileType::kJpeg:
      return {DecodeJpeg(bytes, {}), OrientationIn(JpegExif(bytes))};
    case ImageFileType::kPng: {
      const bool is_deep = FieldAt<uint8_t>(bytes, 24) == 16;
      const int channels = PngChunk(bytes, "tRNS").empty() ? 0 : 4;
      return {DecodePng(bytes, channels, is_deep ? DType::kUInt16 : DType::kUInt8),
              OrientationIn(PngChunk(bytes, "eXIf"))};
    }
    case ImageFileType::kWebP:
      return {OnlyFrame(DecodeWebP(bytes, true)), OrientationIn(FindRiffChunk(bytes, "EXIF").body)};
    case ImageFileType::kGif:
      return {OnlyFrame(DecodeGif(bytes, true))};
    case ImageFileType::kBmp:
      return {DecodeBmpColors(bytes)};
    case ImageFileType::kTiff:
      return DecodeTiff(bytes);
    default:
      Fail("its {} bytes are not a JPEG, PNG, GIF, BMP, WebP or TIFF image", bytes.size());
  }
}

// Orientations 5 to 8 swap the axes. The stored columns run backwards in 2, 3, 7 and 8, and the rows in 3, 4, 6 and 7.
Tensor Upright(const StoredPicture& picture) {
  const auto& [stored, orientation] = picture;
  if (orientation < 2 || orientation > 8) return stored;
  const int64_t pixel = stored.dim(2) * static_cast<int64_t>(stored.element_size());
  int64_t down = stored.dim(1) * pixel;
  int64_t right = pixel;
  const std::byte* corner = stored.bytes();
  if (orientation == 2 || orientation == 3 || orientation >= 7) {
    corner += (stored.dim(1) - 1) * right;
    right = -right;
  }
  if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {
    corner += (stored.dim(0) - 1) * down;
    down = -down;
  }
  const bool is_transposed = orientation >= 5;
  if (is_transposed) std::swap(down, right);
  Tensor upright(stored.dtype(), {stored.dim(is_transposed ? 1 : 0), stored.dim(is_transposed ? 0 : 1), stored.dim(2)});
  std::byte* out = upright.mutable_bytes();
  const int64_t width = upright.dim(1);
  for (int64_t y = 0; y < upright.dim(0); ++y) {
    for (int64_t x = 0; x < width; ++x, out += pixel) std::memcpy(out, corner + y * down + x * right, pixel);
  }
  return upright;
}

// Gray is the luma of ITU-R BT.601, as in JPEG.
template <class T>
Picture WithChannels(const Tensor& pixels, int64_t channels) {
  constexpr T kOpaque = std::numeric_limits<T>::max();
  const int64_t stored = pixels.dim(2);
  if (stored == channels) return {pixels};
  Picture picture{Tensor(pixels.dtype(), {pixels.dim(0), pixels.dim(1), channels})};
  const int64_t next_color = stored >= 3 ? 1 : 0;
  T* out = picture.pixels.mutable_data<T>();
  for (const T* in = pixels.data<T>(), *end = in + pixels.size(); in < end; in += stored) {
    const T color[4] = {in[0], in[next_color], in[2 * next_color], stored % 2 == 0 ? in[stored - 1] : kOpaque};
    if (channels < 4 && color[3] != kOpaque) picture.lost_transparency = true;
    if (channels == 1) *out++ = (299 * color[0] + 587 * color[1] + 114 * color[2] + 500) / 1000;
    for (int64_t k = 0; channels > 1 && k < channels; ++k) *out++ = color[k];
  }
  return picture;
}

}  // namespace

Picture DecodePicture(std::string_view bytes, int channels) {
  const Tensor pixels = Upright(DecodeStored(bytes));
  return pixels.dtype() == DType::kUInt8 ? WithChannels<uint8_t>(pixels, channels)
                                         : WithChannels<uint16_t>(pixels, channels);
}

}  // namespace tensorctl
