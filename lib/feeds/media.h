// Images and WAV files as inputs: a string input gets the file's bytes, and a numeric one its pixels or samples.
#pragma once

#include <string_view>
#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl {

// A value is (pixel - mean) * scale, where a pixel is from 0 to 255.
struct PixelOptions {
  enum Channels { kRgb, kBgr, kRgba, kGray };

  Channels channels = kRgb;
  Shape size = Shape::Unknown();  // The height and width to resize to, if it is known.
  std::vector<float> mean = {0};  // One number, or one for each channel.
  std::vector<float> scale = {1};

  int channel_count() const { return channels == kGray ? 1 : channels == kRgba ? 4 : 3; }
};

bool IsMedia(std::string_view bytes);
// Whether it is an image whose pixels the options leave from 0 to 255.
bool IsPlainImage(std::string_view bytes, const PixelOptions& options);

// An image is [height, width, channels]; audio is [frames, channels], from -1 to 1.
Tensor MediaTensor(std::string_view bytes, DType dtype, const PixelOptions& options);

// Refuses an image that --resize or --channels would make fit its input. Other values pass.
void RequireImageFits(const Tensor& image, const Shape& declared);

// Gives a value the leading axis that the declared shape has and it lacks. A single value gets as many as it lacks.
// Where no rank is declared, only numbers that are known to be one example get the axis.
Tensor WithBatchAxis(const Tensor& value, const Shape& declared, bool is_example);

}  // namespace tensorctl
