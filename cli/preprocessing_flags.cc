#include "cli/preprocessing_flags.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "cli/console.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/hash.h"
#include "lib/codecs/text_file.h"
#include "lib/feeds/feeds.h"

namespace tensorctl::cli {
namespace {

std::vector<float> PerChannel(std::string_view flag, std::string_view text, size_t channels) {
  std::vector<float> values = ParseFractions(text);
  if ((values.size() != 1 && values.size() != channels) ||
      !std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    Fail(ErrorKind::kUsage, "{} takes one number, or {} with commas between them, not {}", flag, channels, text);
  }
  return values;
}

std::string TextOr(const std::string& text, const char* otherwise) { return text.empty() ? otherwise : text; }

}  // namespace

std::vector<float> ParseFractions(std::string_view text) {
  const auto number = [&](std::string_view digits) {
    double value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return error == std::errc() && end == digits.data() + digits.size() ? value : std::nan("");
  };
  std::vector<float> values;
  for (const std::string_view part : SplitText(text, ',')) {
    const size_t slash = part.find('/');
    values.push_back(static_cast<float>(number(part.substr(0, slash)) /
                                        (slash == std::string_view::npos ? 1 : number(part.substr(slash + 1)))));
  }
  return values;
}

void PreprocessingFlags::Declare(Flags& flags) {
  constexpr int64_t kLargest = 1 << 20;
  flags.Text("--resize", "HxW|N", size_,
             "Resize images bilinearly, or their shorter side (default: to a size that the input fixes)");
  flags.Switch("--crop", crops_, "Keep an image's aspect, and take its middle");
  flags.Text("--channels", "rgb|bgr|rgba|gray", channels_,
             "The channels of an image, in order (default: rgb, or gray for an input of one channel)");
  flags.Switch("--channels-first", is_channels_first_, "Lay images out so, where the input's shape does not show it");
  flags.Text("--mean", "N[,N,N]", mean_, "Subtract this from pixels, which are from 0 to 255 (default: 0)");
  flags.Text("--scale", "N[,N,N]", scale_, "Then multiply them by this, such as 1/255 (default: 1)");
  flags.Integer("--sample-rate", sample_rate_, 1, kLargest, "Resample audio to this many samples a second");
  flags.Text("--tokenizer", "FILE", tokenizer_,
             "A tokenizer.json, which turns the input `text` into ids, a mask and type ids");
  flags.Integer("--max-length", most_tokens_, 1, kLargest,
                "Cut texts to this many tokens (default: as the tokenizer says)");
  flags.Afterwards([this] { WarnOfUnused(); });
}

Preprocessing PreprocessingFlags::Parse() const {
  constexpr std::string_view kChannels[] = {"rgb", "bgr", "rgba", "gray"};
  const auto* channels = std::ranges::find(kChannels, TextOr(channels_, "rgb"));
  if (channels == std::end(kChannels))
    Fail(ErrorKind::kUsage, "--channels takes rgb, bgr, rgba or gray, not {}", channels_);
  Preprocessing options{.is_channels_first = is_channels_first_,
                        .crops = crops_,
                        .sample_rate = static_cast<int32_t>(sample_rate_),
                        .most_tokens = most_tokens_,
                        .pads_as_tokenizer = pads_as_tokenizer};
  if (!channels_.empty()) options.channels = static_cast<Preprocessing::Channels>(channels - kChannels);
  if (!size_.empty()) {
    const Shape size = ParseShape(size_);
    if (size.rank() < 1 || size.rank() > 2 || size.size() <= 0 || size.size() > std::numeric_limits<int32_t>::max())
      Fail(ErrorKind::kUsage, "--resize takes HEIGHTxWIDTH, or the length of the shorter side, not {}", size_);
    if (size.rank() == 1) options.shorter_side = size[0];
    if (size.rank() == 2) options.size = size;
  }
  options.mean = PerChannel("--mean", TextOr(mean_, "0"), options.channel_count());
  options.scale = PerChannel("--scale", TextOr(scale_, "1"), options.channel_count());
  if (tokenizer_.empty() && most_tokens_ > 0) Fail(ErrorKind::kUsage, "--max-length needs --tokenizer");
  if (tokenizer_.empty()) return options;
  const Bytes file = MapFile(IsFolder(tokenizer_) ? tokenizer_ + "/tokenizer.json" : tokenizer_);
  options.tokenizer = At(tokenizer_, [&] { return std::make_shared<const Tokenizer>(AsUtf8(file).view); });
  tokenizer_hash_ = Fingerprint64(file.view);
  return options;
}

const Preprocessing& PreprocessingFlags::Options() const {
  if (!options_) options_ = Parse();
  return *options_;
}

std::string PreprocessingFlags::Text() const {
  Options();
  std::string text =
      fmt::format("{} {} {} {}", size_, TextOr(mean_, "0"), TextOr(scale_, "1"), TextOr(channels_, "rgb"));
  if (crops_ || is_channels_first_ || sample_rate_ > 0 || !tokenizer_.empty())
    text += fmt::format(" {} {} {} {} {}", crops_, is_channels_first_, sample_rate_, tokenizer_hash_, most_tokens_);
  return text;
}

void PreprocessingFlags::WarnOfUnused() const {
  const PreprocessingUse none;
  const PreprocessingUse& use = options_ ? *options_->use : none;
  if (use.is_unknown) return;
  std::vector<std::string> for_images;
  for (const auto& [flag, is_given] : {std::pair("--resize", !size_.empty()),
                                       {"--crop", crops_},
                                       {"--channels", !channels_.empty()},
                                       {"--channels-first", is_channels_first_},
                                       {"--mean", !mean_.empty()},
                                       {"--scale", !scale_.empty()}}) {
    if (is_given) for_images.emplace_back(flag);
  }
  if (!for_images.empty() && !use.has_images)
    PrintWarning(
        fmt::format("{} had no effect, since no image file was decoded for a numeric input", JoinNames(for_images)));
  if (sample_rate_ > 0 && use.first_sample_rate == 0)
    PrintWarning("--sample-rate had no effect, since no audio file was decoded for a numeric input");
  if (!tokenizer_.empty() && !use.has_text) PrintWarning("--tokenizer had no effect, since no text was given for it");
}

}  // namespace tensorctl::cli
