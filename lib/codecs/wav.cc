#include "lib/codecs/wav.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/codecs/little_endian.h"
#include "lib/codecs/riff.h"

namespace tensorctl {
namespace {

constexpr uint16_t kPcm = 1;
constexpr uint16_t kExtensible = 0xfffe;  // The real format follows at byte 24.
constexpr float kFullScale = 32768;

std::string_view FindChunk(std::string_view bytes, std::string_view name) {
  const RiffChunk chunk = FindRiffChunk(bytes, name);
  Require(chunk.is_found, "the WAV file has no \"{}\" chunk", name);
  Require(chunk.body.size() == chunk.stated_size, "the WAV file is cut short: \"{}\" has {} of its {} bytes", name,
          chunk.body.size(), chunk.stated_size);
  return chunk.body;
}

}  // namespace

bool IsWav(std::string_view bytes) { return IsRiff(bytes, "WAVE"); }

Audio DecodeWav(std::string_view bytes) {
  Require(IsWav(bytes), "its {} bytes are not a WAV file", bytes.size());
  const std::string_view format = FindChunk(bytes, "fmt ");
  const auto encoding = FieldAt<uint16_t>(format, FieldAt<uint16_t>(format, 0) == kExtensible ? 24 : 0);
  const int64_t channels = FieldAt<uint16_t>(format, 2);
  const auto bits = FieldAt<uint16_t>(format, 14);
  Require(encoding == kPcm && bits == 16, "the WAV file has {}-bit samples in format {}, but must have 16-bit PCM",
          bits, encoding);
  Require(channels > 0, "the WAV file has no channels");
  const std::string_view data = FindChunk(bytes, "data");
  Audio audio{Tensor(DType::kFloat32, {std::ssize(data) / (2 * channels), channels}), FieldAt<int32_t>(format, 4)};
  const std::span<float> samples = audio.samples.mutable_values<float>();
  for (size_t i = 0; i < samples.size(); ++i)
    samples[i] = static_cast<float>(FieldAt<int16_t>(data, 2 * i)) / kFullScale;
  return audio;
}

std::string EncodeWav(const Audio& audio) {
  constexpr int64_t kHeaderBytes = 44;
  const int64_t channels = audio.samples.dim(1);
  const int64_t data_bytes = 2 * audio.samples.size();
  Require(audio.sample_rate > 0, "sample_rate is {}, but must be positive", audio.sample_rate);
  Require(channels > 0 && channels <= std::numeric_limits<int16_t>::max() &&
              data_bytes + kHeaderBytes <= std::numeric_limits<uint32_t>::max(),
          "audio of shape {} does not fit in a WAV file", audio.samples.shape());
  std::string bytes = "RIFF";
  AppendField<uint32_t>(bytes, kHeaderBytes + data_bytes - 8);
  bytes += "WAVEfmt ";
  AppendField<uint32_t>(bytes, 16);
  AppendField<uint16_t>(bytes, kPcm);
  AppendField<uint16_t>(bytes, channels);
  AppendField<uint32_t>(bytes, audio.sample_rate);
  AppendField<uint32_t>(bytes, audio.sample_rate * channels * 2);
  AppendField<uint16_t>(bytes, channels * 2);
  AppendField<uint16_t>(bytes, 16);
  bytes += "data";
  AppendField<uint32_t>(bytes, data_bytes);
  for (const float sample : audio.samples.values<float>()) {
    AppendField(bytes,
                static_cast<int16_t>(
                    std::isnan(sample) ? 0 : std::clamp(std::round(sample * kFullScale), -kFullScale, kFullScale - 1)));
  }
  return bytes;
}

}  // namespace tensorctl
