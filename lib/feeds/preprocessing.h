// How pictures, sound and text become an input's numbers.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lib/base/shape.h"
#include "lib/codecs/tokenizer/tokenizer.h"

namespace tensorctl {

// What has been decoded so far, by any thread.
struct PreprocessingUse {
  std::atomic<bool> has_images = false;
  std::atomic<int32_t> first_sample_rate = 0;
  std::atomic<bool> has_text = false;
  bool is_unknown = false;  // No item has been done that would show it.
};

struct Preprocessing {
  enum Channels { kRgb, kBgr, kRgba, kGray };

  std::optional<Channels> channels;  // By default gray for an input of one channel, and else RGB.
  bool is_channels_first = false;    // Even if the input's shape does not show it.
  Shape size = Shape::Unknown();     // The height and width to resize to, if it is known.
  int64_t shorter_side = 0;          // Or else the length of that side.
  bool crops = false;                // Keeps the aspect, and takes the middle.
  // A value is (pixel - mean) * scale, where a pixel is from 0 to 255. One number, or one for each channel.
  std::vector<float> mean = {0};
  std::vector<float> scale = {1};

  int32_t sample_rate = 0;  // To resample to.

  std::shared_ptr<const Tokenizer> tokenizer;
  int64_t most_tokens = 0;        // In place of the tokenizer's own truncation.
  bool pads_as_tokenizer = true;  // Otherwise a text is only as long as it must be.

  std::shared_ptr<PreprocessingUse> use = std::make_shared<PreprocessingUse>();

  // Of the channels that were asked for, or of RGB.
  int channel_count() const { return channels == kGray ? 1 : channels == kRgba ? 4 : 3; }
};

}  // namespace tensorctl
