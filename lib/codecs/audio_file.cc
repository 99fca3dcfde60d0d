#include "lib/codecs/audio_file.h"

#include <sndfile.h>
#include <soxr.h>

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "lib/base/memory_limit.h"
#include "lib/base/shared_library.h"
#include "lib/base/warnings.h"
#include "lib/codecs/memory_file.h"
#include "lib/codecs/riff.h"

namespace tensorctl {
namespace {

using SoundFile = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

SoundFile OpenSound(MemoryFile& file, SF_INFO& info) {
  static SF_VIRTUAL_IO callbacks = {
      .get_filelen = [](void* self) -> sf_count_t { return MemoryFile::At(self).size(); },
      .seek = [](sf_count_t offset, int whence, void* self) -> sf_count_t {
        return MemoryFile::At(self).Seek(offset, whence);
      },
      .read = [](void* to, sf_count_t count, void* self) -> sf_count_t { return MemoryFile::At(self).Read(to, count); },
      .tell = [](void* self) -> sf_count_t { return MemoryFile::At(self).position; }};
  static std::mutex mutex;  // The cause of a failure to open is global.
  const std::lock_guard lock(mutex);
  SoundFile sound(TENSORCTL_FROM(SNDFILE, sf_open_virtual)(&callbacks, SFM_READ, &info, &file),
                  TENSORCTL_FROM(SNDFILE, sf_close));
  if (sound == nullptr) Fail("bad audio data: {}", TENSORCTL_FROM(SNDFILE, sf_strerror)(nullptr));
  return sound;
}

// libsndfile reads what there is. A program that writes to a pipe states a size near 2^31 or 2^32.
void RequireWholeWav(std::string_view bytes) {
  constexpr size_t kLeastUnknownSize = 0x7f000000;
  const RiffChunk data = FindRiffChunk(bytes, "data");
  Require(data.body.size() == data.stated_size || data.stated_size >= kLeastUnknownSize,
          "the WAV file is cut short: \"data\" has {} of its {} bytes", data.body.size(), data.stated_size);
}

}  // namespace

bool IsAudioFile(std::string_view bytes) {
  if (bytes.size() < 12) return false;
  const bool is_tagged_mp3 = bytes.starts_with("ID3") && bytes[3] >= 2 && bytes[3] <= 4;
  const bool is_bare_mp3 = bytes[0] == '\xff' && (bytes[1] & 0xe6) == 0xe2;  // A frame of layer III.
  return bytes.substr(8, 4) == "WAVE" || (bytes.starts_with("FORM") && bytes.substr(8, 3) == "AIF") ||
         bytes.starts_with("fLaC") || bytes.starts_with("OggS") || is_tagged_mp3 || is_bare_mp3;
}

Audio DecodeAudioFile(std::string_view bytes) {
  if (IsWav(bytes)) RequireWholeWav(bytes);
  Require(!bytes.starts_with("FORM") || __builtin_bswap32(FieldAt<uint32_t>(bytes, 4)) <= bytes.size(),
          "the AIFF file is cut short");
  MemoryFile file{bytes};
  SF_INFO info{};
  const SoundFile sound = OpenSound(file, info);
  // In pieces, since the length in a header may be a guess, or a lie.
  const int64_t piece = CeilDiv(1 << 16, info.channels);
  std::vector<float> samples;
  int64_t frames = 0;
  for (int64_t count = piece; count == piece; frames += count) {
    RequireMemory((frames + piece) * info.channels * sizeof(float));
    samples.resize((frames + piece) * info.channels);
    count = TENSORCTL_FROM(SNDFILE, sf_readf_float)(sound.get(), &samples[frames * info.channels], piece);
    if (TENSORCTL_FROM(SNDFILE, sf_error)(sound.get()) != 0)
      Fail("bad audio data: {}", TENSORCTL_FROM(SNDFILE, sf_strerror)(sound.get()));
  }
  const int container = info.format & SF_FORMAT_TYPEMASK;
  const bool states_length = container != SF_FORMAT_MPEG && info.frames != SF_COUNT_MAX;
  Require(!states_length || frames >= info.frames, "the audio is cut short: it has {} of its {} frames", frames,
          info.frames);
  if (container == SF_FORMAT_MPEG && frames < info.frames - info.frames / 10)
    WarnOnce(fmt::format("an MP3 file gives {} of the {} frames that it suggests, and may be cut short", frames,
                         info.frames),
             "mp3");
  Require(container != SF_FORMAT_OGG || states_length, "the Ogg file is cut short");
  samples.resize(frames * info.channels);
  return {Tensor::Vector(std::move(samples)).Reshaped({frames, info.channels}), info.samplerate};
}

Audio Resampled(const Audio& audio, int32_t sample_rate) {
  if (audio.sample_rate == sample_rate) return audio;
  const int64_t channels = audio.samples.dim(1);
  const int64_t frames = CeilDiv(MultiplyDims(audio.samples.dim(0), sample_rate), audio.sample_rate);
  Tensor samples = Tensor::Zeros(DType::kFloat32, {frames, channels});
  const soxr_error_t error = TENSORCTL_FROM(SOXR, soxr_oneshot)(
      audio.sample_rate, sample_rate, channels, audio.samples.bytes(), audio.samples.dim(0), nullptr,
      samples.mutable_bytes(), frames, nullptr, nullptr, nullptr, nullptr);
  if (error != nullptr) Fail("it cannot be resampled from {} Hz: {}", audio.sample_rate, error);
  return {samples, sample_rate};
}

}  // namespace tensorctl
