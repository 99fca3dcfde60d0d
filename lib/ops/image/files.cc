// Decoding and encoding image files. As in TensorFlow, a decoder goes by the content and not by the op's name.
#include "lib/base/cast.h"
#include "lib/codecs/image.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

enum Frames { kOneFrame, kAllFrames, kFramesIfGif };

int ChannelsOf(const AttrMap& attrs) {
  const auto* channels = attrs.FindAs<int64_t>("channels");
  if (channels == nullptr) return 3;
  Require(*channels >= 0 && *channels <= 4, "channels is {}, but must be from 0 to 4", *channels);
  return static_cast<int>(*channels);
}

int FramesOf(const NodeContext& c) {
  return c.op().variant == kFramesIfGif && !c.attrs().Bool("expand_animations") ? kOneFrame : c.op().variant;
}

JpegDecoding JpegOptionsOf(const AttrMap& attrs) {
  if (attrs.Find("ratio") == nullptr) return {.channels = ChannelsOf(attrs)};
  const int64_t ratio = attrs.Int("ratio");
  const std::string& dct = attrs.String("dct_method");
  Require(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8, "ratio is {}, but must be 1, 2, 4 or 8", ratio);
  Require(dct.empty() || dct == "INTEGER_FAST" || dct == "INTEGER_ACCURATE",
          "dct_method is \"{}\", but must be INTEGER_FAST or INTEGER_ACCURATE", dct);
  return {ChannelsOf(attrs), static_cast<int>(ratio), attrs.Bool("fancy_upscaling"), dct == "INTEGER_ACCURATE",
          attrs.Bool("try_recover_truncated")};
}

void InferDecode(InferContext& c) {
  c.RequireScalar(0);
  const int channels = JpegOptionsOf(c.attrs()).channels;
  Shape shape = {kUnknownDim, kUnknownDim, channels != 0 ? channels : kUnknownDim};
  if (c.num_inputs() > 1) {
    Require(Compatible(c.shape(1), {4}), "crop_window has shape {}, but must be [y, x, height, width]", c.shape(1));
    const Shape window = c.ShapeFromValue(1);
    shape = {window[2], window[3], shape[2]};
  }
  if (FramesOf(c) == kAllFrames) shape.Insert(0, kUnknownDim);
  if (FramesOf(c) != kFramesIfGif) c.set_shape(0, shape);
}

Tensor WithDepth(const Tensor& image, DType dtype) {
  if (image.dtype() == dtype) return image;
  Tensor result = Cast(image, dtype);
  if (dtype == DType::kUInt16) {
    for (uint16_t& sample : result.mutable_values<uint16_t>()) sample <<= 8;
  } else {
    const float scale = 1.0F / (image.dtype() == DType::kUInt8 ? 255.0F : 65535.0F);
    for (float& sample : result.mutable_values<float>()) sample *= scale;
  }
  return result;
}

Tensor Cropped(const Tensor& image, const std::vector<int64_t>& window) {
  Require(
      window[2] > 0 && window[3] > 0 && window[0] + window[2] <= image.dim(0) && window[1] + window[3] <= image.dim(1),
      "crop_window {} is empty or leaves the image, which is {}", ListText(window), image.shape());
  Tensor crop(image.dtype(), {window[2], window[3], image.dim(2)});
  const int64_t row = window[3] * image.dim(2);
  for (int64_t y = 0; y < window[2]; ++y) {
    CopyElements(image, ((window[0] + y) * image.dim(1) + window[1]) * image.dim(2), crop, y * row, row);
  }
  return crop;
}

// TensorFlow converts nothing here. Its ops for one frame give [1, height, width, channels], against their own shapes.
Tensor WebPFrames(std::string_view bytes, int channels, DType dtype, bool is_one_frame) {
  Require(dtype == DType::kUInt8, "a WebP image gives uint8, not {}", dtype);
  const Tensor frames = DecodeWebP(bytes, is_one_frame);
  Require(channels == 0 || channels == frames.dim(3), "the WebP image has {} channels, not {}", frames.dim(3),
          channels);
  return is_one_frame ? frames.Reshaped(frames.shape().Slice(1)) : frames;
}

Kernel DecodeCpu(const PrepareContext& c) {
  return [jpeg = JpegOptionsOf(c.attrs()), frames = FramesOf(c), dtype = c.output(0).dtype](RunContext& r) {
    const auto& bytes = r.input(0).scalar<std::string>();
    const ImageFileType format = ImageFileTypeOf(bytes);
    Tensor image;
    if (format == ImageFileType::kJpeg) {
      image = DecodeJpeg(bytes, jpeg);
    } else if (format == ImageFileType::kPng) {
      image = DecodePng(bytes, jpeg.channels, dtype == DType::kUInt8 ? dtype : DType::kUInt16);
    } else if (format == ImageFileType::kGif && frames != kOneFrame && jpeg.channels % 3 == 0) {
      image = DecodeGif(bytes, false);
    } else if (format == ImageFileType::kWebP) {
      image = WebPFrames(bytes, jpeg.channels, dtype, frames == kOneFrame);
    } else {
      image = DecodeImage(bytes, jpeg.channels);
    }
    if (r.num_inputs() > 1) image = Cropped(image, r.input(1).ToInts());
    if (frames == kAllFrames && image.rank() == 3) image = image.Reshaped(Shape{1} + image.shape());
    r.set_output(0, WithDepth(image, dtype));
  };
}

void InferJpegShape(InferContext& c) {
  c.RequireScalar(0);
  c.set_shape(0, {3});
}

Kernel JpegShapeCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    CastElements(Tensor::Vector(JpegShape(r.input(0).scalar<std::string>()).dims()), r.output(0));
  };
}

void InferEncodeJpeg(InferContext& c) {
  const int64_t channels = c.ShapeOfRank(0, 3)[2];
  const auto* format = c.attrs().FindAs<std::string>("format");
  if (format != nullptr && !format->empty()) {
    Require(Compatible(channels, *format == "rgb" ? 3 : 1), "format {} does not fit {} channels", *format, channels);
  }
  InferScalars(c);
}

Kernel EncodeJpegCpu(const PrepareContext& c) {
  const AttrMap& attrs = c.attrs();
  const auto number = [&](std::string_view name) { return static_cast<int>(attrs.Int(name)); };
  const JpegEncoding options = c.num_inputs() > 1 ? JpegEncoding{.quality = static_cast<int>(c.Int(1))}
                                                  : JpegEncoding{number("quality"),
                                                                 attrs.Bool("progressive"),
                                                                 attrs.Bool("optimize_size"),
                                                                 attrs.Bool("chroma_downsampling"),
                                                                 attrs.String("density_unit") == "cm",
                                                                 number("x_density"),
                                                                 number("y_density"),
                                                                 attrs.String("xmp_metadata")};
  return [options](RunContext& r) { r.set_output(0, Tensor::Scalar(EncodeJpeg(r.input(0), options))); };
}

void InferEncodePng(InferContext& c) { c.set_shape(0, c.ShapeOfRankBetween(0, 3).Slice(0, -3)); }

Kernel EncodePngCpu(const PrepareContext& c) {
  return [shape = c.shape(0).Slice(-3), compression = static_cast<int>(c.attrs().Int("compression"))](RunContext& r) {
    const std::span<std::string> files = r.output(0).mutable_values<std::string>();
    ParallelTasks(std::ssize(files),
                  [&](int64_t i) { files[i] = EncodePng(r.input(0).Part(i * shape.size(), shape), compression); });
  };
}

constexpr OpDef kOps[] = {
    {.name = "DecodeJpeg",
     .inputs = "contents: string",
     .outputs = "image: uint8",
     .attrs = "channels: int = 0; ratio: int = 1; fancy_upscaling: bool = true; try_recover_truncated: bool = false; "
              "acceptable_fraction: float = 1; dct_method: string = ''",
     .infer = InferDecode,
     .cpu = DecodeCpu,
     .variant = kOneFrame},
    {.name = "DecodeAndCropJpeg",
     .inputs = "contents: string; crop_window: int32",
     .outputs = "image: uint8",
     .attrs = "channels: int = 0; ratio: int = 1; fancy_upscaling: bool = true; try_recover_truncated: bool = false; "
              "acceptable_fraction: float = 1; dct_method: string = ''",
     .infer = InferDecode,
     .cpu = DecodeCpu,
     .variant = kOneFrame},
    {.name = "DecodePng",
     .inputs = "contents: string",
     .outputs = "image: dtype",
     .attrs = "channels: int = 0; dtype: {uint8, uint16} = uint8",
     .infer = InferDecode,
     .cpu = DecodeCpu,
     .variant = kOneFrame},
    {.name = "DecodeBmp",
     .inputs = "contents: string",
     .outputs = "image: uint8",
     .attrs = "channels: int = 0",
     .infer = InferDecode,
     .cpu = DecodeCpu,
     .variant = kOneFrame},
    {.name = "DecodeGif",
     .inputs = "contents: string",
     .outputs = "image: uint8",
     .infer = InferDecode,
     .cpu = DecodeCpu,
     .variant = kAllFrames},
    {.name = "DecodeWebP",
     .inputs = "contents: string",
     .outputs = "image: dtype",
     .attrs = "channels: int = 0; dtype: {uint8} = uint8",
     .infer = InferDecode,
     .cpu = DecodeCpu,
     .variant = kAllFrames},
    {.name = "DecodeImage",
     .inputs = "contents: string",
     .outputs = "image: dtype",
     .attrs = "channels: int = 0; dtype: {uint8, uint16, float32} = uint8; expand_animations: bool = true",
     .infer = InferDecode,
     .cpu = DecodeCpu,
     .variant = kFramesIfGif},
    {.name = "ExtractJpegShape",
     .inputs = "contents: string",
     .outputs = "image_shape: output_type",
     .attrs = "output_type: {index} = int32",
     .infer = InferJpegShape,
     .cpu = JpegShapeCpu},
    {.name = "EncodeJpeg",
     .inputs = "image: uint8",
     .outputs = "contents: string",
     .attrs = "format: {'', 'grayscale', 'rgb'} = ''; quality: int = 95; progressive: bool = false; optimize_size: "
              "bool = false; chroma_downsampling: bool = true; density_unit: {'in', 'cm'} = 'in'; x_density: int = "
              "300; y_density: int = 300; xmp_metadata: string = ''",
     .infer = InferEncodeJpeg,
     .cpu = EncodeJpegCpu},
    {.name = "EncodeJpegVariableQuality",
     .inputs = "images: uint8; quality: int32",
     .outputs = "contents: string",
     .infer = InferEncodeJpeg,
     .cpu = EncodeJpegCpu},
    {.name = "EncodePng",
     .inputs = "image: T",
     .outputs = "contents: string",
     .attrs = "compression: int = -1; T: {uint8, uint16} = uint8",
     .infer = InferEncodePng,
     .cpu = EncodePngCpu},
};

}  // namespace

std::span<const OpDef> ImageFileOps() { return kOps; }

}  // namespace tensorctl
