// From an audio file to the rate, channels and length that an input takes.
#include <algorithm>
#include <numeric>

#include "lib/base/warnings.h"
#include "lib/codecs/audio_file.h"
#include "lib/feeds/media.h"

namespace tensorctl {
namespace {

// What a declared shape says of one clip.
struct ClipLayout {
  int64_t frames = kUnknownDim;
  int64_t channels = kUnknownDim;
  bool has_channel_axis = true;
};

// Of two axes, the second counts channels only if it is that small. Otherwise they are [batch, samples].
ClipLayout LayoutOfClips(const Shape& declared) {
  constexpr int64_t kMostChannels = 8;
  if (declared.rank() < 1 || declared.rank() > 3) return {};
  const int64_t last = declared[-1];
  const bool counts_channels = last != kUnknownDim && last <= kMostChannels;
  if (declared.rank() == 1 || (declared.rank() == 2 && !counts_channels)) return {last, 1, false};
  return counts_channels || last == kUnknownDim ? ClipLayout{declared[-2], last} : ClipLayout();
}

Tensor Mono(const Tensor& samples) {
  const int64_t channels = samples.dim(1);
  NoteOnce(fmt::format("a clip's {} channels are averaged, since the input takes one", channels), "mono");
  Tensor mono(DType::kFloat32, {samples.dim(0), 1});
  const float* frame = samples.data<float>();
  for (float& sample : mono.mutable_values<float>()) {
    sample = std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels);
    frame += channels;
  }
  return mono;
}

Tensor WithFrames(const Tensor& samples, int64_t frames) {
  const bool is_cut = samples.dim(0) > frames;
  WarnOnce(fmt::format("a clip of {} samples is {} to the {} that the input takes, as others will be", samples.dim(0),
                       is_cut ? "cut" : "padded with silence", frames),
           is_cut ? "cut clip" : "padded clip");
  Tensor fitted = Tensor::Zeros(DType::kFloat32, {frames, samples.dim(1)});
  CopyElements(samples, 0, fitted, 0, std::min(samples.size(), fitted.size()));
  return fitted;
}

}  // namespace

Tensor ClipForInput(std::string_view file, const Shape& declared, const Preprocessing& preprocessing) {
  Audio audio = DecodeAudioFile(file);
  int32_t first_rate = 0;
  preprocessing.use->first_sample_rate.compare_exchange_strong(first_rate, audio.sample_rate);
  if (preprocessing.sample_rate == 0 && first_rate != 0 && first_rate != audio.sample_rate) {
    WarnOnce(fmt::format("the clips have differing sample rates, {} Hz and {} Hz, and a model is made for one; "
                         "--sample-rate resamples them",
                         std::min(first_rate, audio.sample_rate), std::max(first_rate, audio.sample_rate)),
             "sample rates");
  }
  const ClipLayout layout = LayoutOfClips(declared);
  if (layout.channels == 1 && audio.samples.dim(1) > 1) audio.samples = Mono(audio.samples);
  Tensor samples = (preprocessing.sample_rate > 0 ? Resampled(audio, preprocessing.sample_rate) : audio).samples;
  if (!Compatible(layout.frames, samples.dim(0))) samples = WithFrames(samples, layout.frames);
  return layout.has_channel_axis ? samples : samples.Reshaped({samples.size()});
}

}  // namespace tensorctl
