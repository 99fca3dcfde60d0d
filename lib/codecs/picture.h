// Image files as a viewer shows them, which is not always what TensorFlow's ops decode: upright, with the colors of
// their palettes, and with all their bits.
#pragma once

#include <string_view>

#include "lib/codecs/image.h"

namespace tensorctl {

struct Picture {
  Tensor pixels;  // uint8 or uint16 [height, width, channels].
  bool lost_transparency = false;
};

// `channels` is 1 for gray, 3 for RGB or 4 for RGBA. Of an animation or of several pages, the first.
Picture DecodePicture(std::string_view bytes, int channels);

// The rest is for that function.

struct StoredPicture {
  Tensor pixels;        // With the file's own 1 to 4 channels.
  int orientation = 1;  // As EXIF numbers it.
};

StoredPicture DecodeTiff(std::string_view bytes);
Tensor DecodeBmpColors(std::string_view bytes);

}  // namespace tensorctl
