// Images and audio files as inputs: a string input gets the file's bytes, and a numeric one its pixels or samples.
#pragma once

#include <string_view>

#include "lib/codecs/tensor_file.h"
#include "lib/feeds/preprocessing.h"

namespace tensorctl {

bool IsMedia(std::string_view bytes);

// An image is [height, width, channels] and audio is [frames, channels], from -1 to 1, unless the shape that it is
// fitted to shows another layout.
TensorSource MediaSource(const Bytes& file, const Preprocessing& preprocessing);

// Gives a value the leading axis that the declared shape has and it lacks. A single value gets as many as it lacks.
// Where no rank is declared, only numbers that are known to be one example get the axis.
Tensor WithBatchAxis(const Tensor& value, const Shape& declared, bool is_example);

// These two are for MediaSource.
Tensor PictureForInput(std::string_view file, DType dtype, const Shape& declared, const Preprocessing& preprocessing);
Tensor ClipForInput(std::string_view file, const Shape& declared, const Preprocessing& preprocessing);

}  // namespace tensorctl
