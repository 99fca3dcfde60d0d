// A result that is a picture or a mask, as an image file.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/tensor.h"

namespace tensorctl {

struct PictureEncoding {
  bool is_jpeg = false;
  // The values of black and white. Without them values are levels from 0 to 255, and false and true are black and
  // white.
  std::optional<std::pair<float, float>> range;
};

// By a path's extension; nothing for any other than .png, .jpg or .jpeg.
std::optional<PictureEncoding> PictureEncodingOf(std::string_view path);

// It is [height, width], with 1, 3 or 4 channels after or before those, and any axes of 1 in front.
std::string EncodeResultPicture(const Tensor& result, const PictureEncoding& encoding);

}  // namespace tensorctl
