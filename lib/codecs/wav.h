// WAV files of 16-bit PCM samples, the only kind that TensorFlow reads.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/tensor.h"

namespace tensorctl {

struct Audio {
  Tensor samples;  // float32 [frames, channels], from -1 to 1.
  int32_t sample_rate = 0;
};

bool IsWav(std::string_view bytes);
Audio DecodeWav(std::string_view bytes);
std::string EncodeWav(const Audio& audio);

}  // namespace tensorctl
