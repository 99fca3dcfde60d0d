// Audio files as a player hears them, through libsndfile: WAV of any sample format, AIFF, FLAC, Ogg and MP3.
#pragma once

#include <string_view>

#include "lib/codecs/wav.h"

namespace tensorctl {

bool IsAudioFile(std::string_view bytes);

// A file that is damaged or cut short is bad input.
Audio DecodeAudioFile(std::string_view bytes);

Audio Resampled(const Audio& audio, int32_t sample_rate);

}  // namespace tensorctl
