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

// It reads from the front of `rest`.
std::shared_ptr<GifFileType> OpenGif(std::string_view& rest) {
  int code = 0;
  GifFileType* gif = TENSORCTL_FROM(GIF, DGifOpen)(&rest, ReadBytes, &code);
  if (gif == nullptr) FailWith(code);
  return {gif, [](GifFileType* open) { TENSORCTL_FROM(GIF, DGifCloseFile)(open, nullptr); }};
}

struct GifExtent {
  int64_t frames = 0;
  int64_t height = 0;
  int64_t width = 0;
  size_t first_frame_end = 0;
};

// Decompresses nothing, so that the limit on an image's size applies before giflib allocates.
GifExtent MeasureGif(std::string_view bytes) {
  std::string_view rest = bytes;
  const std::shared_ptr<GifFileType> gif = OpenGif(rest);
  const auto check = [&](int status) {
    if (status != GIF_OK) FailWith(gif->Error);
  };
  GifExtent extent;
  for (GifRecordType record = UNDEFINED_RECORD_TYPE; record != TERMINATE_RECORD_TYPE;) {
    check(TENSORCTL_FROM(GIF, DGifGetRecordType)(gif.get(), &record));
    GifByteType* block = nullptr;
    int unused = 0;
    if (record == EXTENSION_RECORD_TYPE) {
      check(TENSORCTL_FROM(GIF, DGifGetExtension)(gif.get(), &unused, &block));
      while (block != nullptr) check(TENSORCTL_FROM(GIF, DGifGetExtensionNext)(gif.get(), &block));
    } else if (record == IMAGE_DESC_RECORD_TYPE) {
      check(TENSORCTL_FROM(GIF, DGifGetImageDesc)(gif.get()));
      check(TENSORCTL_FROM(GIF, DGifGetCode)(gif.get(), &unused, &block));
      while (block != nullptr) check(TENSORCTL_FROM(GIF, DGifGetCodeNext)(gif.get(), &block));
      extent.height = std::max<int64_t>(extent.height, gif->Image.Height);
      extent.width = std::max<int64_t>(extent.width, gif->Image.Width);
      if (extent.frames++ == 0) extent.first_frame_end = bytes.size() - rest.size();
    }
  }
  return extent;
}

}  // namespace

Tensor DecodeGif(std::string_view bytes, bool first_frame_only) {
  const auto [count, height, width, first_frame_end] = MeasureGif(bytes);
  Tensor frames = AllocatePixels(DType::kUInt8, {first_frame_only ? 1 : count, height, width, 3});
  const std::string still = first_frame_only ? std::string(bytes.substr(0, first_frame_end)) + ';' : "";
  std::string_view rest = first_frame_only ? still : bytes;
  const std::shared_ptr<GifFileType> gif = OpenGif(rest);
  if (TENSORCTL_FROM(GIF, DGifSlurp)(gif.get()) != GIF_OK) FailWith(gif->Error);
  ClearElements(frames);
  const int64_t frame_size = height * width * 3;
  for (int i = 0; i < frames.dim(0); ++i) {
    if (i > 0) CopyElements(frames, (i - 1) * frame_size, frames, i * frame_size, frame_size);
    DrawFrame(*gif, i, height, width, frames.mutable_data<uint8_t>() + i * frame_size);
  }
  return frames;
}

}  // namespace tensorctl
