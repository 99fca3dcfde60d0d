// BMP. Rows are padded to 4 bytes, and run bottom to top unless the height is negative. A pixel is an index into a
// palette of BGR0 words, or a little-endian word that masks divide into channels.
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "lib/codecs/little_endian.h"
#include "lib/codecs/picture.h"

namespace tensorctl {
namespace {

constexpr uint32_t kBitFields = 3;

struct BmpLayout {
  explicit BmpLayout(std::string_view file)
      : bytes(file),
        first_pixel(FieldAt<uint32_t>(file, 10)),
        header_size(FieldAt<uint32_t>(file, 14)),
        width(FieldAt<int32_t>(file, 18)),
        signed_height(FieldAt<int32_t>(file, 22)),
        bits(FieldAt<uint16_t>(file, 28)),
        compression(FieldAt<uint32_t>(file, 30)) {}

  int64_t height() const { return std::abs(signed_height); }
  int64_t row_bytes() const { return CeilDiv(width * bits, 32) * 4; }

  void RequireKind(bool is_read) const {
    if (!is_read || (compression != 0 && compression != kBitFields))
      FailUnsupported("a BMP of {} bits per pixel and compression {} is not supported", bits, compression);
    Require(width > 0, "the BMP's width is {}", width);
    const int64_t padding = row_bytes() - CeilDiv(width * bits, 8);
    const int64_t needed = AddDims(first_pixel, MultiplyDims(row_bytes(), height())) - padding;
    Require(needed <= std::ssize(bytes), "the BMP has {} bytes, but its pixels need {}", bytes.size(), needed);
  }

  const char* Row(int64_t y) const {
    return bytes.data() + first_pixel + (signed_height < 0 ? y : height() - 1 - y) * row_bytes();
  }

  uint32_t PixelOf(const char* row, int64_t x) const {
    if (bits < 8) return static_cast<uint8_t>(row[x * bits / 8]) >> (8 - bits - x * bits % 8) & ((1 << bits) - 1);
    uint32_t word = 0;
    std::memcpy(&word, row + x * (bits / 8), bits / 8);
    return word;
  }

  // Red, green, blue, and alpha if there is any.
  std::array<uint32_t, 4> Masks() const {
    constexpr int64_t kHeaderWithAlpha = 56;
    if (compression == kBitFields) {
      return {FieldAt<uint32_t>(bytes, 54), FieldAt<uint32_t>(bytes, 58), FieldAt<uint32_t>(bytes, 62),
              header_size >= kHeaderWithAlpha ? FieldAt<uint32_t>(bytes, 66) : 0};
    }
    if (bits == 16) return {0x7c00, 0x3e0, 0x1f, 0};
    return {0xff0000, 0xff00, 0xff, 0};
  }

  std::string_view bytes;
  int64_t first_pixel;
  int64_t header_size;
  int64_t width;
  int64_t signed_height;
  int bits;
  uint32_t compression;
};

uint8_t MaskedLevel(uint32_t word, uint32_t mask) {
  if (mask == 0) return 0;
  const int shift = std::countr_zero(mask);
  const uint64_t most = mask >> shift;
  const uint64_t level = (word & mask) >> shift;
  return most == 255 ? level : (level * 255 + most / 2) / most;
}

}  // namespace

Tensor DecodeBmpColors(std::string_view bytes) {
  const BmpLayout bmp(bytes);
  bmp.RequireKind(bmp.bits == 24 || (std::has_single_bit<unsigned>(bmp.bits) && bmp.bits <= 32));
  const std::array<uint32_t, 4> masks = bmp.Masks();
  const int channels = masks[3] != 0 ? 4 : 3;
  const int64_t palette = 14 + bmp.header_size;
  Tensor image = AllocatePixels(DType::kUInt8, {bmp.height(), bmp.width, channels});
  auto* out = image.mutable_data<uint8_t>();
  for (int64_t y = 0; y < bmp.height(); ++y) {
    const char* row = bmp.Row(y);
    for (int64_t x = 0; x < bmp.width; ++x) {
      uint32_t word = bmp.PixelOf(row, x);
      if (bmp.bits <= 8) {
        const int64_t entry = palette + 4 * int64_t{word};
        Require(entry + 4 <= bmp.first_pixel, "the BMP uses color {}, which its palette lacks", word);
        word = FieldAt<uint32_t>(bytes, entry);
      }
      for (int k = 0; k < channels; ++k) *out++ = MaskedLevel(word, masks[k]);
    }
  }
  return image;
}

// As in TensorFlow, an 8-bit file's indices are taken for gray levels, and gray from color is the red channel.
Tensor DecodeBmp(std::string_view bytes, int channels) {
  const BmpLayout bmp(bytes);
  bmp.RequireKind(bmp.bits == 8 || bmp.bits == 24 || bmp.bits == 32);
  Require(channels != 2, "a BMP gives 1, 3 or 4 channels, not 2");
  const int stored = bmp.bits / 8;
  Tensor image = AllocatePixels(DType::kUInt8, {bmp.height(), bmp.width, channels == 0 ? stored : channels});
  const int64_t wanted = image.dim(2);
  auto* out = image.mutable_data<uint8_t>();
  for (int64_t y = 0; y < bmp.height(); ++y) {
    const char* pixel = bmp.Row(y);
    for (int64_t x = 0; x < bmp.width; ++x, pixel += stored) {
      for (int64_t k = 0; k < wanted; ++k)
        *out++ = k < 3 ? pixel[stored == 1 ? 0 : 2 - k] : stored == 4 ? pixel[3] : 255;
    }
  }
  return image;
}

}  // namespace tensorctl
