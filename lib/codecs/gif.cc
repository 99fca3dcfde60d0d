// GIF through giflib. As in TensorFlow, the canvas is as large as the largest frame, and no frame is ever erased.
#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "lib/base/shared_library.h"
#include "lib/codecs/image.h"

namespace tensorctl {
namespace {

int ReadBytes(GifFileType* gif, GifByteType* to, int count) {
  auto& rest = *static_cast<std::string_view*>(gif->UserData);
  const size_t copied = rest.copy(reinterpret_cast<char*>(to), count);
  rest.remove_prefix(copied);
  return static_cast<int>(copied);
}

[[noreturn]] void FailWith(int code) {
  const char* message = TENSORCTL_FROM(GIF, GifErrorString)(code);
  Fail("bad GIF data: {}", message != nullptr ? message : "it is damaged");
}

void DrawFrame(GifFileType& gif, int index, int64_t height, int64_t width, uint8_t* canvas) {
  const SavedImage& frame = gif.SavedImages[index];
  const GifImageDesc& place = frame.ImageDesc;
  const ColorMapObject* palette = place.ColorMap != nullptr ? place.ColorMap : gif.SColorMap;
  if (palette == nullptr) Fail("frame {} of the GIF has no palette", index);
  GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
  TENSORCTL_FROM(GIF, DGifSavedExtensionToGCB)(&gif, index, &control);
  for (int64_t y = 0; y < std::min<int64_t>(place.Height, height - place.Top); ++y) {
    for (int64_t x = 0; x < std::min<int64_t>(place.Width, width - place.Left); ++x) {
      const int entry = frame.RasterBits[y * place.Width + x];
      if (entry == control.TransparentColor) continue;
      Require(entry < palette->ColorCount, "the GIF uses color {} of a palette of {}", entry, palette->ColorCount);
      const GifColorType& color = palette->Colors[entry];
      std::ranges::copy(std::array{color.Red, color.Green, color.Blue},
                        canvas + ((y + place.Top) * width + x + place.Left) * 3);
    }
  }
}

}  // namespace

Tensor DecodeGif(std::string_view bytes, bool first_frame_only) {
  int code = 0;
  const auto close = [](GifFileType* open) { TENSORCTL_FROM(GIF, DGifCloseFile)(open, nullptr); };
  const std::unique_ptr<GifFileType, decltype(close)> gif(TENSORCTL_FROM(GIF, DGifOpen)(&bytes, ReadBytes, &code));
  if (gif == nullptr) FailWith(code);
  if (TENSORCTL_FROM(GIF, DGifSlurp)(gif.get()) != GIF_OK) FailWith(gif->Error);
  int64_t height = 0;
  int64_t width = 0;
  for (const SavedImage& frame : std::span(gif->SavedImages, gif->ImageCount)) {
    height = std::max<int64_t>(height, frame.ImageDesc.Height);
    width = std::max<int64_t>(width, frame.ImageDesc.Width);
  }
  Tensor frames = AllocatePixels(DType::kUInt8, {first_frame_only ? 1 : gif->ImageCount, height, width, 3});
  ClearElements(frames);
  const int64_t frame_size = height * width * 3;
  for (int i = 0; i < frames.dim(0); ++i) {
    if (i > 0) CopyElements(frames, (i - 1) * frame_size, frames, i * frame_size, frame_size);
    DrawFrame(*gif, i, height, width, frames.mutable_data<uint8_t>() + i * frame_size);
  }
  return frames;
}

}  // namespace tensorctl
