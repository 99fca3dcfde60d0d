// WebP through libwebp. Its headers' short names are inline functions around the ones called here.
#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>
#include <memory>

#include "lib/base/shared_library.h"
#include "lib/codecs/image.h"

namespace tensorctl {
namespace {

Tensor DecodeWebPAnimation(const WebPData& data, int64_t height, int64_t width, bool first_frame_only) {
  AllocatePixels(DType::kUInt8, {height, width, 4});  // Refuses a huge canvas before libwebp clears two of them.
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      TENSORCTL_FROM(WEBPDEMUX, WebPAnimDecoderNewInternal)(&data, nullptr, WEBP_DEMUX_ABI_VERSION),
      TENSORCTL_FROM(WEBPDEMUX, WebPAnimDecoderDelete));
  WebPAnimInfo info{};
  Require(decoder != nullptr && TENSORCTL_FROM(WEBPDEMUX, WebPAnimDecoderGetInfo)(decoder.get(), &info) != 0,
          "the WebP animation is damaged or cut short");
  Tensor frames = AllocatePixels(DType::kUInt8,
                                 {first_frame_only ? 1 : info.frame_count, info.canvas_height, info.canvas_width, 4});
  const size_t frame_size = frames.byte_size() / frames.dim(0);
  for (int64_t i = 0; i < frames.dim(0); ++i) {
    uint8_t* canvas = nullptr;
    int time = 0;
    if (TENSORCTL_FROM(WEBPDEMUX, WebPAnimDecoderGetNext)(decoder.get(), &canvas, &time) == 0)
      Fail("frame {} of the WebP animation is damaged", i);
    std::memcpy(frames.mutable_bytes() + i * frame_size, canvas, frame_size);
  }
  return frames;
}

}  // namespace

Tensor DecodeWebP(std::string_view bytes, bool first_frame_only) {
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  WebPBitstreamFeatures features{};
  Require(TENSORCTL_FROM(WEBP, WebPGetFeaturesInternal)(data.bytes, data.size, &features, WEBP_DECODER_ABI_VERSION) ==
              VP8_STATUS_OK,
          "the WebP image's header is damaged or cut short");
  if (features.has_animation != 0) return DecodeWebPAnimation(data, features.height, features.width, first_frame_only);
  const int channels = features.has_alpha != 0 ? 4 : 3;
  Tensor image = AllocatePixels(DType::kUInt8, {1, features.height, features.width, channels});
  const auto decode =
      channels == 4 ? TENSORCTL_FROM(WEBP, WebPDecodeRGBAInto) : TENSORCTL_FROM(WEBP, WebPDecodeRGBInto);
  Require(decode(data.bytes, data.size, image.mutable_data<uint8_t>(), image.byte_size(), features.width * channels) !=
              nullptr,
          "the WebP image is damaged or cut short");
  return image;
}

}  // namespace tensorctl
