// PNG through libpng. Its error callback must not return, and throws.
#include <png.h>

#include <cstring>

#include "lib/base/shared_library.h"
#include "lib/codecs/image.h"

namespace tensorctl {
namespace {

[[noreturn]] void ThrowMessage(png_structp /*png*/, png_const_charp message) { Fail("bad PNG data: {}", message); }

void IgnoreWarning(png_structp /*png*/, png_const_charp /*message*/) {}

struct Codec {
  bool writes;
  png_structp png;
  png_infop info;

  explicit Codec(bool writes)
      : writes(writes),
        png((writes ? TENSORCTL_FROM(PNG, png_create_write_struct) : TENSORCTL_FROM(PNG, png_create_read_struct))(
            PNG_LIBPNG_VER_STRING, nullptr, ThrowMessage, IgnoreWarning)),
        info(TENSORCTL_FROM(PNG, png_create_info_struct)(png)) {}
  Codec(const Codec&) = delete;
  ~Codec() {
    writes ? TENSORCTL_FROM(PNG, png_destroy_write_struct)(&png, &info)
           : TENSORCTL_FROM(PNG, png_destroy_read_struct)(&png, &info, nullptr);
  }
};

void ReadBytes(png_structp png, png_bytep to, size_t count) {
  auto& rest = *static_cast<std::string_view*>(TENSORCTL_FROM(PNG, png_get_io_ptr)(png));
  Require(count <= rest.size(), "the PNG is cut short");
  std::memcpy(to, rest.data(), count);
  rest.remove_prefix(count);
}

void WriteBytes(png_structp png, png_bytep from, size_t count) {
  static_cast<std::string*>(TENSORCTL_FROM(PNG, png_get_io_ptr)(png))
      ->append(reinterpret_cast<const char*>(from), count);
}

}  // namespace

Tensor DecodePng(std::string_view bytes, int channels, DType dtype) {
  const Codec codec(false);
  png_structp png = codec.png;
  TENSORCTL_FROM(PNG, png_set_read_fn)(png, &bytes, ReadBytes);
  TENSORCTL_FROM(PNG, png_read_info)(png, codec.info);
  const int color_type = TENSORCTL_FROM(PNG, png_get_color_type)(png, codec.info);
  const bool has_color = (color_type & PNG_COLOR_MASK_COLOR) != 0;
  const bool has_transparent_color = TENSORCTL_FROM(PNG, png_get_valid)(png, codec.info, PNG_INFO_tRNS) != 0;
  const bool has_alpha = (color_type & PNG_COLOR_MASK_ALPHA) != 0 || has_transparent_color;
  if (channels == 0)
    channels = color_type == PNG_COLOR_TYPE_PALETTE ? (has_alpha ? 4 : 3)
                                                    : TENSORCTL_FROM(PNG, png_get_channels)(png, codec.info);
  TENSORCTL_FROM(PNG, png_set_expand)(png);
  if (channels % 2 == 1) TENSORCTL_FROM(PNG, png_set_strip_alpha)(png);
  if (channels % 2 == 0 && !has_alpha) TENSORCTL_FROM(PNG, png_set_add_alpha)(png, 0xffff, PNG_FILLER_AFTER);
  if (channels < 3 && has_color) TENSORCTL_FROM(PNG, png_set_rgb_to_gray)(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  if (channels >= 3 && !has_color) TENSORCTL_FROM(PNG, png_set_gray_to_rgb)(png);
  const bool is_deep = dtype == DType::kUInt16 && TENSORCTL_FROM(PNG, png_get_bit_depth)(png, codec.info) == 16;
  is_deep ? TENSORCTL_FROM(PNG, png_set_swap)(png) : TENSORCTL_FROM(PNG, png_set_strip_16)(png);
  const int passes = TENSORCTL_FROM(PNG, png_set_interlace_handling)(png);
  Tensor image = AllocatePixels(is_deep ? dtype : DType::kUInt8,
                                {TENSORCTL_FROM(PNG, png_get_image_height)(png, codec.info),
                                 TENSORCTL_FROM(PNG, png_get_image_width)(png, codec.info), channels});
  TENSORCTL_FROM(PNG, png_read_update_info)(png, codec.info);
  const size_t row_bytes = image.byte_size() / image.dim(0);
  Require(TENSORCTL_FROM(PNG, png_get_rowbytes)(png, codec.info) == row_bytes, "the PNG cannot be read as {} channels",
          channels);
  for (int64_t row = 0; row < passes * image.dim(0); ++row) {
    TENSORCTL_FROM(PNG, png_read_row)
    (png, reinterpret_cast<png_bytep>(image.mutable_bytes()) + row % image.dim(0) * row_bytes, nullptr);
  }
  TENSORCTL_FROM(PNG, png_read_end)(png, nullptr);
  if (image.dtype() == dtype) return image;
  Tensor deep(dtype, image.shape());
  for (int64_t i = 0; i < image.size(); ++i) deep.mutable_data<uint16_t>()[i] = image.data<uint8_t>()[i] * 0x101;
  return deep;
}

std::string EncodePng(const Tensor& image, int compression) {
  constexpr int kColorTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                 PNG_COLOR_TYPE_RGB_ALPHA};
  const int64_t channels = image.dim(2);
  Require(image.size() > 0 && channels >= 1 && channels <= 4 && std::max(image.dim(0), image.dim(1)) <= PNG_UINT_31_MAX,
          "a PNG takes pixels of 1 to 4 channels, but the image is {}", image.shape());
  Require(compression >= -1 && compression <= 9, "compression is {}, but must be from -1 to 9", compression);
  std::string bytes;
  const Codec codec(true);
  TENSORCTL_FROM(PNG, png_set_write_fn)(codec.png, &bytes, WriteBytes, [](png_structp /*png*/) {});
  TENSORCTL_FROM(PNG, png_set_compression_level)(codec.png, compression);
  TENSORCTL_FROM(PNG, png_set_compression_mem_level)(codec.png, 9);
  TENSORCTL_FROM(PNG, png_set_IHDR)
  (codec.png, codec.info, image.dim(1), image.dim(0), static_cast<int>(8 * image.element_size()),
   kColorTypes[channels - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  TENSORCTL_FROM(PNG, png_write_info)(codec.png, codec.info);
  TENSORCTL_FROM(PNG, png_set_swap)(codec.png);
  const size_t row_bytes = image.byte_size() / image.dim(0);
  for (int64_t y = 0; y < image.dim(0); ++y)
    TENSORCTL_FROM(PNG, png_write_row)(codec.png, reinterpret_cast<png_const_bytep>(image.bytes()) + y * row_bytes);
  TENSORCTL_FROM(PNG, png_write_end)(codec.png, nullptr);
  return bytes;
}

}  // namespace tensorctl
