#include "lib/ops/nn/sliding.h"

#include <limits>
#include <numeric>

#include "kernels/cpu/strided_copy.h"

namespace tensorctl {
namespace {

// Keeps the geometry's arithmetic far from overflow.
constexpr int64_t kLargestStep = std::numeric_limits<int32_t>::max();

std::vector<int64_t> ExplicitPadding(const AttrMap& attrs, const ImageFormat& format) {
  std::vector<int64_t> pads =
      attrs.Find("explicit_paddings") != nullptr ? attrs.Ints("explicit_paddings") : std::vector<int64_t>();
  if (attrs.String("padding") != "EXPLICIT") {
    Require(pads.empty(), "it has explicit_paddings, but its padding is {}", attrs.String("padding"));
    return std::vector<int64_t>(2 * static_cast<size_t>(format.rank));
  }
  Require(std::ssize(pads) == 2 * format.rank, "explicit_paddings has {} values, but needs {}", pads.size(),
          2 * format.rank);
  for (int i = 0; i < std::ssize(pads); ++i) {
    const bool is_spatial = i / 2 != 0 && i / 2 != format.channel_axis();
    Require(0 <= pads[i] && pads[i] <= (is_spatial ? kLargestStep : 0),
            "explicit_paddings is {}, but must not be negative, and must be 0 for the batch and channels",
            ListText(pads));
  }
  return pads;
}

}  // namespace

ImageFormat::ImageFormat(const AttrMap& attrs, int rank) : rank(rank) {
  const auto* format = attrs.FindAs<std::string>("data_format");
  if (format != nullptr && *format == "NCHW_VECT_C") FailUnsupported("the data_format NCHW_VECT_C is not supported");
  channels_first = format != nullptr && (format->starts_with("NC") || *format == "CHANNELS_FIRST");
}

std::vector<int64_t> ImageFormat::Spatial(const std::vector<int64_t>& per_axis, std::string_view name) const {
  Require(std::ssize(per_axis) == rank, "{} is {}, but needs {} values", name, ListText(per_axis), rank);
  Require(per_axis[0] == 1 && per_axis[channel_axis()] == 1, "{} is {}, but must be 1 for the batch and channels", name,
          ListText(per_axis));
  for (int64_t value : per_axis)
    Require(0 < value && value <= kLargestStep, "{} is {}, but must be positive", name, ListText(per_axis));
  return {per_axis.begin() + SpatialAxis(0), per_axis.begin() + SpatialAxis(spatial_rank())};
}

Shape ImageFormat::OutputShape(const Window& window, int64_t channels) const {
  Shape shape = {window.batch};
  for (int i = 3 - spatial_rank(); i < 3; ++i) shape.Append(window.axes[i].output);
  shape.Insert(channel_axis(), channels);
  return shape;
}

Window SlideWindow(const AttrMap& attrs, const ImageFormat& format, const Shape& image,
                   const std::vector<int64_t>& taps, const std::vector<int64_t>& strides) {
  const bool is_dilated = attrs.Find("dilations") != nullptr && !attrs.Ints("dilations").empty();
  const std::vector<int64_t> dilations =
      is_dilated ? format.Spatial(attrs.Ints("dilations"), "dilations") : std::vector<int64_t>(3, 1);
  const std::vector<int64_t> pads = ExplicitPadding(attrs, format);
  Window window{.batch = image[0], .channels = image[format.channel_axis()]};
  for (int i = 0; i < format.spatial_rank(); ++i) {
    const int place = format.SpatialAxis(i);
    WindowAxis& axis = window.axes[3 - format.spatial_rank() + i];
    axis = {image[place], kUnknownDim, taps[i], strides[i], dilations[i], pads[2 * place]};
    Require(axis.taps != 0, "its window is empty");
    if (axis.input == kUnknownDim) continue;
    if (attrs.String("padding") == "SAME") {
      axis.output = CeilDiv(axis.input, axis.stride);
      if (axis.taps != kUnknownDim) axis.pad_before = std::max<int64_t>(axis.reach() - axis.input, 0) / 2;
    } else if (axis.taps != kUnknownDim) {
      const int64_t extent = MultiplyDims(axis.taps - 1, axis.dilation) + 1;
      const int64_t padded = AddDims(axis.input, pads[2 * place] + pads[2 * place + 1]);
      // Rounds towards zero, as TensorFlow does: a window slightly too large gives an empty result.
      axis.output = (padded - extent + axis.stride) / axis.stride;
      Require(axis.output >= 0, "its window spans {}, but axis {} of {} has only {}", extent, place, image, padded);
    }
  }
  return window;
}

Kernel WithChannelsLast(const PrepareContext& c, const ImageFormat& format, int image, ImageKernel kernel) {
  if (!format.channels_first) {
    return [image, kernel = std::move(kernel)](RunContext& r) { kernel(r, r.input(image).Aligned(), r.output(0)); };
  }
  std::vector<int64_t> to_last(format.rank);
  std::iota(to_last.begin(), to_last.end(), 0);
  std::vector<int64_t> to_first = to_last;
  std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  std::rotate(to_first.begin() + 1, to_first.end() - 1, to_first.end());
  const auto moved = [](const Shape& shape) { return Shape{shape[0]} + shape.Slice(2) + Shape{shape[1]}; };
  return [image, kernel = std::move(kernel), input_shape = moved(c.shape(image)),
          output_shape = moved(c.output(0).shape), before = cpu::PlanTranspose(c.shape(image), to_last),
          after = cpu::PlanTranspose(moved(c.output(0).shape), to_first)](RunContext& r) {
    Tensor input(r.input(image).dtype(), input_shape);
    Tensor output(r.output(0).dtype(), output_shape);
    before.Run(r.input(image).Aligned(), input);
    kernel(r, input, output);
    after.Run(output, r.output(0));
  };
}

}  // namespace tensorctl
