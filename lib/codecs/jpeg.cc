// JPEG through libjpeg. Its error callback must not return, and throws.
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

// These need <cstdio> first, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "lib/base/shared_library.h"
#include "lib/codecs/image.h"

namespace tensorctl {
namespace {

[[noreturn]] void ThrowMessage(j_common_ptr codec) {
  char message[JMSG_LENGTH_MAX];
  codec->err->format_message(codec, message);
  Fail("bad JPEG data: {}", std::string_view(message));
}

void IgnoreWarning(j_common_ptr /*codec*/, int /*level*/) {}

void RefuseTruncation(j_common_ptr codec, int /*level*/) {
  if (codec->err->msg_code == JWRN_JPEG_EOF) ThrowMessage(codec);
}

template <class State>
struct Codec : State {
  jpeg_error_mgr errors{};

  Codec() : State() {
    this->err = TENSORCTL_FROM(JPEG, jpeg_std_error)(&errors);
    errors.error_exit = ThrowMessage;
    errors.emit_message = RefuseTruncation;
  }
  Codec(const Codec&) = delete;
  ~Codec() { TENSORCTL_FROM(JPEG, jpeg_destroy)(reinterpret_cast<j_common_ptr>(static_cast<State*>(this))); }
};

void ReadHeader(jpeg_decompress_struct& decoder, std::string_view bytes) {
  TENSORCTL_FROM(JPEG, jpeg_CreateDecompress)(&decoder, JPEG_LIB_VERSION, sizeof(jpeg_decompress_struct));
  TENSORCTL_FROM(JPEG, jpeg_mem_src)(&decoder, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  TENSORCTL_FROM(JPEG, jpeg_read_header)(&decoder, TRUE);
}

// Adobe's programs store the inks inverted.
void InksToPixels(const std::vector<JSAMPLE>& inks, bool inverted, int channels, uint8_t* out) {
  for (size_t i = 0; i < inks.size(); i += 4) {
    const auto light = [&](size_t k) { return inverted ? inks[i + k] : 255 - inks[i + k]; };
    const auto color = [&](size_t k) { return light(k) * light(3) / 255; };
    if (channels == 1) *out++ = (299 * color(0) + 587 * color(1) + 114 * color(2)) / 1000;
    for (size_t k = 0; k < 3 && channels == 3; ++k) *out++ = color(k);
  }
}

// Gathers libjpeg's output in a string, which an error then cannot leak.
struct StringDestination : jpeg_destination_mgr {
  std::string bytes;

  StringDestination() : jpeg_destination_mgr() {
    init_destination = [](j_compress_ptr encoder) { Grow(encoder); };
    empty_output_buffer = Grow;
    term_destination = [](j_compress_ptr encoder) {
      auto& self = *static_cast<StringDestination*>(encoder->dest);
      self.bytes.resize(self.bytes.size() - self.free_in_buffer);
    };
  }

  static boolean Grow(j_compress_ptr encoder) {
    auto& self = *static_cast<StringDestination*>(encoder->dest);
    const size_t used = self.bytes.size();
    self.bytes.resize(2 * used + 4096);
    self.next_output_byte = reinterpret_cast<JOCTET*>(self.bytes.data()) + used;
    self.free_in_buffer = self.bytes.size() - used;
    return TRUE;
  }
};

}  // namespace

Shape JpegShape(std::string_view bytes) {
  Codec<jpeg_decompress_struct> decoder;
  ReadHeader(decoder, bytes);
  return {decoder.image_height, decoder.image_width, decoder.num_components};
}

Tensor DecodeJpeg(std::string_view bytes, const JpegDecoding& options) {
  Codec<jpeg_decompress_struct> decoder;
  ReadHeader(decoder, bytes);
  if (options.allow_truncated) decoder.errors.emit_message = IgnoreWarning;
  const int channels = options.channels != 0 ? options.channels : std::min(decoder.num_components, 3);
  Require(channels == 1 || channels == 3, "a JPEG gives 1 or 3 channels, not {}", channels);
  const bool has_inks = decoder.jpeg_color_space == JCS_CMYK || decoder.jpeg_color_space == JCS_YCCK;
  decoder.out_color_space = has_inks ? JCS_CMYK : channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  decoder.do_fancy_upsampling = options.smooth_chroma ? TRUE : FALSE;
  decoder.scale_num = 1;
  decoder.scale_denom = options.shrink;
  decoder.dct_method = options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
  TENSORCTL_FROM(JPEG, jpeg_calc_output_dimensions)(&decoder);
  Tensor image = AllocatePixels(DType::kUInt8, {decoder.output_height, decoder.output_width, channels});
  TENSORCTL_FROM(JPEG, jpeg_start_decompress)(&decoder);
  std::vector<JSAMPLE> inks(has_inks ? 4 * image.dim(1) : 0);
  for (int64_t y = 0; y < image.dim(0); ++y) {
    uint8_t* out = image.mutable_data<uint8_t>() + y * image.dim(1) * channels;
    JSAMPROW row = has_inks ? inks.data() : out;
    Require(TENSORCTL_FROM(JPEG, jpeg_read_scanlines)(&decoder, &row, 1) == 1, "the JPEG ends at row {} of {}", y,
            image.dim(0));
    InksToPixels(inks, decoder.saw_Adobe_marker != 0, channels, out);
  }
  return image;
}

std::string EncodeJpeg(const Tensor& image, const JpegEncoding& options) {
  Require(image.dim(2) == 1 || image.dim(2) == 3, "a JPEG takes 1 or 3 channels, but the image is {}", image.shape());
  Require(std::max(image.dim(0), image.dim(1)) <= JPEG_MAX_DIMENSION, "an image of {} is too large for JPEG",
          image.shape());
  Require(options.quality >= 0 && options.quality <= 100, "quality is {}, but must be from 0 to 100", options.quality);
  StringDestination destination;
  Codec<jpeg_compress_struct> encoder;
  TENSORCTL_FROM(JPEG, jpeg_CreateCompress)(&encoder, JPEG_LIB_VERSION, sizeof(jpeg_compress_struct));
  encoder.dest = &destination;
  encoder.image_height = image.dim(0);
  encoder.image_width = image.dim(1);
  encoder.input_components = static_cast<int>(image.dim(2));
  encoder.in_color_space = image.dim(2) == 1 ? JCS_GRAYSCALE : JCS_RGB;
  TENSORCTL_FROM(JPEG, jpeg_set_defaults)(&encoder);
  encoder.optimize_coding = options.optimize ? TRUE : FALSE;
  encoder.density_unit = options.density_per_cm ? 2 : 1;
  encoder.X_density = options.x_density;
  encoder.Y_density = options.y_density;
  TENSORCTL_FROM(JPEG, jpeg_set_quality)(&encoder, options.quality, TRUE);
  if (options.progressive) TENSORCTL_FROM(JPEG, jpeg_simple_progression)(&encoder);
  if (!options.subsample_chroma) encoder.comp_info[0].h_samp_factor = encoder.comp_info[0].v_samp_factor = 1;
  TENSORCTL_FROM(JPEG, jpeg_start_compress)(&encoder, TRUE);
  if (!options.xmp.empty()) {
    const std::string marker = std::string("http://ns.adobe.com/xap/1.0/") + '\0' + options.xmp;
    TENSORCTL_FROM(JPEG, jpeg_write_marker)
    (&encoder, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()), marker.size());
  }
  for (int64_t y = 0; y < image.dim(0); ++y) {
    auto* row = const_cast<JSAMPLE*>(image.data<uint8_t>() + y * image.dim(1) * image.dim(2));
    TENSORCTL_FROM(JPEG, jpeg_write_scanlines)(&encoder, &row, 1);
  }
  TENSORCTL_FROM(JPEG, jpeg_finish_compress)(&encoder);
  return std::move(destination.bytes);
}

}  // namespace tensorctl
