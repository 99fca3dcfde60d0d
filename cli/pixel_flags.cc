#include "cli/pixel_flags.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "lib/base/text.h"
#include "lib/feeds/feeds.h"

namespace tensorctl::cli {
namespace {

// Numbers such as 127.5 or 1/255.
std::vector<float> PerChannel(std::string_view flag, std::string_view text, size_t channels) {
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
  if ((values.size() != 1 && values.size() != channels) ||
      !std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    Fail(ErrorKind::kUsage, "{} takes one number, or {} with commas between them, not {}", flag, channels, text);
  }
  return values;
}

}  // namespace

void PixelFlags::Declare(Flags& flags) {
  flags.Text("--resize", "HxW", size_, "Resize images to this height and width, bilinearly");
  flags.Text("--channels", "rgb|bgr|rgba|gray", channels_, "The channels of an image, in order (default: rgb)");
  flags.Text("--mean", "N[,N,N]", mean_, "Subtract this from pixels, which are from 0 to 255 (default: 0)");
  flags.Text("--scale", "N[,N,N]", scale_, "Then multiply them by this, such as 1/255 (default: 1)");
}

PixelOptions PixelFlags::Options() const {
  constexpr std::string_view kChannels[] = {"rgb", "bgr", "rgba", "gray"};
  const auto* channels = std::ranges::find(kChannels, channels_);
  if (channels == std::end(kChannels))
    Fail(ErrorKind::kUsage, "--channels takes rgb, bgr, rgba or gray, not {}", channels_);
  PixelOptions options{static_cast<PixelOptions::Channels>(channels - kChannels)};
  if (!size_.empty()) options.size = ParseShape(size_);
  if (!size_.empty() && (options.size.rank() != 2 || options.size.size() <= 0))
    Fail(ErrorKind::kUsage, "--resize takes HEIGHTxWIDTH, not {}", size_);
  options.mean = PerChannel("--mean", mean_, options.channel_count());
  options.scale = PerChannel("--scale", scale_, options.channel_count());
  return options;
}

}  // namespace tensorctl::cli
