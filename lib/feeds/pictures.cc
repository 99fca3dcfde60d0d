// From an image file to the size, layout and values that an input takes.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/strided_copy.h"
#include "lib/base/cast.h"
#include "lib/base/warnings.h"
#include "lib/codecs/picture.h"
#include "lib/feeds/media.h"
#include "lib/ops/image/resize.h"

namespace tensorctl {
namespace {

struct Extent {
  int64_t height = kUnknownDim;
  int64_t width = kUnknownDim;

  bool is_known() const { return height != kUnknownDim && width != kUnknownDim; }
  bool operator==(const Extent&) const = default;
};

// What a declared shape says of one picture.
struct PictureLayout {
  enum Order { kChannelsLast, kChannelsFirst, kNoChannels };

  Order order = kChannelsLast;
  Extent extent;
  int64_t channels = kUnknownDim;
};

PictureLayout LayoutOfInput(const Shape& declared, bool is_channels_first) {
  const auto counts_channels = [](int64_t dim) { return dim == 1 || dim == 3 || dim == 4; };
  const Shape axes = declared.rank() == 3 || declared.rank() == 4 ? declared.Slice(-3) : Shape::OfRank(3);
  if (is_channels_first || (counts_channels(axes[0]) && !counts_channels(axes[2])))
    return {PictureLayout::kChannelsFirst, {axes[1], axes[2]}, axes[0]};
  if (counts_channels(axes[2]) || axes[2] == kUnknownDim)
    return {PictureLayout::kChannelsLast, {axes[0], axes[1]}, axes[2]};
  if (declared.rank() == 3 && axes[0] == kUnknownDim) return {PictureLayout::kNoChannels, {axes[1], axes[2]}, 1};
  return {};  // No picture fits, which the run will say.
}

// One channel can only be gray. Four are not guessed at, since the fourth may as well be depth as alpha.
int ChannelCount(const PictureLayout& layout, const Preprocessing& options) {
  const bool flags_decide = options.channels || options.mean.size() > 1 || options.scale.size() > 1;
  return layout.channels == 1 && !flags_decide ? 1 : options.channel_count();
}

// The smallest of its aspect that covers the frame. As in torchvision, the longer side is rounded down.
Extent Covering(Extent picture, Extent frame) {
  const bool height_decides =
      frame.width == kUnknownDim ||
      (frame.height != kUnknownDim && frame.height * picture.width >= frame.width * picture.height);
  if (height_decides) return {frame.height, std::max<int64_t>(picture.width * frame.height / picture.height, 1)};
  return {std::max<int64_t>(picture.height * frame.width / picture.width, 1), frame.width};
}

struct Framing {
  Extent resized;
  Extent cropped;
};

Framing FramingOf(Extent picture, Extent input, const Preprocessing& options) {
  if (options.shorter_side > 0) {
    const Extent square{options.shorter_side, options.shorter_side};
    const Extent resized = Covering(picture, square);
    return {resized, input.is_known() ? input : options.crops ? square : resized};
  }
  Extent frame = options.size.is_known() ? Extent{options.size[0], options.size[1]} : input;
  if (frame == Extent()) {
    if (options.crops) WarnOnce("--crop does not apply, since neither --resize nor the input gives a size");
    return {picture, picture};
  }
  if (!frame.is_known()) frame = Covering(picture, frame);
  if (!options.size.is_known() && frame != picture) {
    NoteOnce(fmt::format("an image of {}x{} is {} to the {}x{} that the input takes, as others will be{}",
                         picture.height, picture.width, options.crops ? "resized and cropped" : "resized", frame.height,
                         frame.width, options.crops || !input.is_known() ? "" : "; --crop keeps the aspect"),
             "resize");
  }
  return {options.crops ? Covering(picture, frame) : frame, frame};
}

Tensor ResizedPixels(const Tensor& pixels, Extent extent) {
  if (extent == Extent{pixels.dim(0), pixels.dim(1)}) return Cast(pixels, DType::kFloat32);
  Tensor resized(DType::kFloat32, {1, extent.height, extent.width, pixels.dim(2)});
  ResizeBilinear(pixels.Reshaped(Shape{1} + pixels.shape()), PixelGrid::kHalfPixelCenters, resized);
  return resized.Reshaped(resized.shape().Slice(1));
}

Tensor Middle(const Tensor& pixels, Extent extent) {
  if (extent == Extent{pixels.dim(0), pixels.dim(1)}) return pixels;
  Require(extent.height <= pixels.dim(0) && extent.width <= pixels.dim(1),
          "--resize makes the image {}x{}, which is smaller than the {}x{} that the input takes", pixels.dim(0),
          pixels.dim(1), extent.height, extent.width);
  const int64_t top = (pixels.dim(0) - extent.height) / 2;
  const int64_t left = (pixels.dim(1) - extent.width) / 2;
  const int64_t row = extent.width * pixels.dim(2);
  Tensor middle(pixels.dtype(), {extent.height, extent.width, pixels.dim(2)});
  for (int64_t y = 0; y < extent.height; ++y)
    CopyElements(pixels, ((top + y) * pixels.dim(1) + left) * pixels.dim(2), middle, y * row, row);
  return middle;
}

Tensor InOrder(const Tensor& image, PictureLayout::Order order) {
  if (order == PictureLayout::kChannelsLast) return image;
  if (order == PictureLayout::kNoChannels) return image.Reshaped(image.shape().Slice(0, 2));
  Tensor planes(DType::kFloat32, {image.dim(2), image.dim(0), image.dim(1)});
  cpu::PlanTranspose(image.shape(), {2, 0, 1}).Run(image, planes);
  return planes;
}

// Refuses an image that other flags would make fit.
void RequireFit(const Shape& image, const PictureLayout& layout, const Shape& declared) {
  std::string flags;
  if (!Compatible(layout.extent.height, image[0]) || !Compatible(layout.extent.width, image[1])) {
    flags += fmt::format(" --resize {}x{}", layout.extent.height == kUnknownDim ? image[0] : layout.extent.height,
                         layout.extent.width == kUnknownDim ? image[1] : layout.extent.width);
  }
  if (!Compatible(layout.channels, image[2]))
    flags += layout.channels == 1 ? " --channels gray" : layout.channels == 4 ? " --channels rgba" : " --channels rgb";
  Require(flags.empty(), "the image is {}, but the input takes {}; use{}", image, declared, flags);
}

}  // namespace

Tensor PictureForInput(std::string_view file, DType dtype, const Shape& declared, const Preprocessing& preprocessing) {
  preprocessing.use->has_images = true;
  const PictureLayout layout = LayoutOfInput(declared, preprocessing.is_channels_first);
  const int channels = ChannelCount(layout, preprocessing);
  const Picture picture = DecodePicture(file, channels);
  if (picture.lost_transparency)
    WarnOnce(
        "an image has transparent pixels, which give the colors that are stored under them; --channels rgba keeps "
        "alpha");
  const Framing framing = FramingOf({picture.pixels.dim(0), picture.pixels.dim(1)}, layout.extent, preprocessing);
  Tensor image = Middle(ResizedPixels(picture.pixels, framing.resized), framing.cropped);
  RequireFit(image.shape(), layout, declared);

  const std::span<float> values = image.mutable_values<float>();
  if (picture.pixels.dtype() == DType::kUInt16 && dtype != DType::kUInt16) {
    for (float& value : values) value /= 257;
  }
  for (size_t i = 0; preprocessing.channels == Preprocessing::kBgr && i < values.size(); i += 3)
    std::swap(values[i], values[i + 2]);
  for (size_t i = 0; kInts.contains(StorageType(dtype)) && i < values.size(); ++i) values[i] = std::round(values[i]);
  for (int k = 0; k < channels; ++k) {
    const float mean = preprocessing.mean[k % preprocessing.mean.size()];
    const float scale = preprocessing.scale[k % preprocessing.scale.size()];
    for (size_t i = k; i < values.size(); i += channels) values[i] = (values[i] - mean) * scale;
  }
  return InOrder(image, layout.order);
}

}  // namespace tensorctl
