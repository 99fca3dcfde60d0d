// Resizing and cropping, as layers and as functions, and augmentation, which does nothing outside training.
#include "lib/formats/keras/layers/images.h"

#include <cmath>

#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/layers/normalization.h"
#include "lib/formats/keras/layers/windows.h"

namespace tensorctl::keras {
namespace {

// These layers also take one image that is not in a batch.
Expr OnImages(LayerCall& call, const Expr& input, FunctionRef<Expr(const Expr&)> transform) {
  const bool is_single = input.shape().rank() == 3;
  const Expr y = FromChannelsLast(call, transform(ToChannelsLast(call, is_single ? ExpandDims(input, 0) : input, 2)));
  return is_single ? Squeeze(y, 0) : y;
}

Expr CropCenter(const Expr& x, const Extent& height, const Extent& width) {
  const Extents begin = {0, (ExtentOf(x, 1) - height) / 2, (ExtentOf(x, 2) - width) / 2, 0};
  return Apply("Slice", {x, VectorOf(x, begin), VectorOf(x, {-1, height, width, -1})});
}

Expr CropToAspectRatio(const Expr& x, const Ints& size) {
  const Extent height = ExtentOf(x, 1);
  const Extent width = ExtentOf(x, 2);
  return CropCenter(x, Larger(Smaller(height, width * size[0] / size[1]), 1),
                    Larger(Smaller(width, height * size[1] / size[0]), 1));
}

Expr PadToAspectRatio(const Expr& x, const Ints& size, double fill) {
  const Extent height = ExtentOf(x, 1);
  const Extent width = ExtentOf(x, 2);
  const Extent rows = Larger(width * size[0] / size[1] - height, 0) / 2;
  const Extent columns = Larger(height * size[1] / size[0] - width, 0) / 2;
  return PadAxes(x, 1, {rows, rows, columns, columns}, fill);
}

Ints TargetSize(LayerCall& call) {
  return call.Has("size") ? call.Sizes("size", 2) : Ints{call.Size("height"), call.Size("width")};
}

Expr CropAndResize(const Expr& x, const Ints& size) {
  return CastTo(ResizeImages(CropToAspectRatio(x, size), IntsBeside(x, size), "bilinear", false), x.dtype());
}

// Integers are rounded, and held within their range.
Expr BackTo(DType dtype, const Expr& y) {
  if (!kInts.contains(dtype) || y.dtype() == dtype) return CastTo(y, dtype);
  const double count = std::ldexp(1, 8 * static_cast<int>(SizeOf(dtype)));
  const double lowest = kSignedInts.contains(dtype) ? -count / 2 : 0;
  return CastTo(Clip(Apply("Round", {y}), lowest, lowest + count - 1), dtype);
}

KerasTensors LowerResizing(LayerCall& call) {
  const Ints size = TargetSize(call);
  const double fill = call.Number("fill_value", 0);
  call.Choice("fill_mode", {"constant"});
  call.Ignore({"bounding_box_format"});
  const bool keeps_dtype = call.layer().kind == LayerKind::kOperation || call.release() >= Release{3, 6};
  const Expr input = keeps_dtype ? call.Input() : call.FloatInput();
  return OnImages(call, input, [&](Expr x) {
    if (call.Bool("crop_to_aspect_ratio")) x = CropToAspectRatio(x, size);
    if (call.Bool("pad_to_aspect_ratio")) x = PadToAspectRatio(x, size, fill);
    return BackTo(input.dtype(), ResizeImages(x, IntsBeside(x, size), call.String("interpolation", "bilinear"),
                                              call.Bool("antialias")));
  });
}

// An image that is too small is resized instead.
KerasTensors LowerCenterCrop(LayerCall& call) {
  const Ints size = TargetSize(call);
  return OnImages(call, call.FloatInput(), [&](const Expr& x) {
    const Extent room = Smaller(ExtentOf(x, 1) - size[0], ExtentOf(x, 2) - size[1]);
    if (room.is_known()) return room.known >= 0 ? CropCenter(x, size[0], size[1]) : CropAndResize(x, size);
    const auto crop = [&](const BuiltTensors& /*none*/) -> BuiltTensors { return {CropCenter(x, size[0], size[1])}; };
    const auto resize = [&](const BuiltTensors& /*none*/) -> BuiltTensors { return {CropAndResize(x, size)}; };
    return Expr(call.builder(),
                call.builder().AddIf("If", ApplyWith("GreaterEqual", room.computed, 0), {}, crop, resize)[0]);
  });
}

KerasTensors LowerRandomCrop(LayerCall& call) {
  if (call.release() >= Release{3, 8}) return call.Input();
  return OnImages(call, call.FloatInput(), [&](const Expr& x) { return CropAndResize(x, TargetSize(call)); });
}

KerasTensors LowerResizeFunction(LayerCall& call) {
  return OnImages(call, call.Input(), [&](const Expr& x) {
    return ResizeImages(x, call.Operand(call.Required("size"), DType::kInt32), call.String("method", "bilinear"),
                        call.Bool("antialias"));
  });
}

// TensorFlow 1's, whose pixels have their centres elsewhere.
KerasTensors LowerOldResize(LayerCall& call) {
  constexpr std::string_view kByMethod[] = {"ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"};
  const int64_t method = call.Int("method", call.row().variant);
  if (method < 0 || method >= std::ssize(kByMethod)) call.RefuseOption("method");
  return Apply(
      kByMethod[method], {call.Input(), call.Operand(call.Required("size"), DType::kInt32)},
      {{"align_corners", call.Bool("align_corners")}, {"half_pixel_centers", call.Bool("half_pixel_centers")}});
}

KerasTensors LowerGrayscale(LayerCall& call) {
  if (!kFloats.contains(call.Input().dtype())) FailUnsupported("{} pixels are not supported", call.Input().dtype());
  return OnImages(call, call.Input(), [&](const Expr& x) {
    return MatMulLast(x, call.Operand(Json::parse("[[0.2989], [0.5870], [0.1140]]"), x.dtype()));
  });
}

// It stretches each channel of each image over the range, in training and outside it.
KerasTensors LowerAutoContrast(LayerCall& call) {
  if (call.IsChannelsFirst()) call.RefuseOption("data_format");
  call.Ignore({"bounding_box_format"});
  const Json& range = call.Required("value_range");
  const double lowest = NumberOf(range.at(0));
  return OnImages(call, call.FloatInput(), [&](const Expr& x) {
    const Expr least = Reduce("Min", x, {1, 2}, true);
    const Expr spread = Reduce("Max", x, {1, 2}, true) - least;
    return Select(ApplyWith("Greater", spread, 0), (x - least) / spread * (NumberOf(range.at(1)) - lowest) + lowest, x);
  });
}

KerasTensors LowerImageStandardization(LayerCall& call) {
  const Expr x = CastTo(call.Input(), DType::kFloat32);
  const Moments moments = MomentsOf(x, {-3, -2, -1});
  const Expr count = CastTo((ExtentOf(x, -3) * ExtentOf(x, -2) * ExtentOf(x, -1)).Beside(x), DType::kFloat32);
  return (x - moments.mean) / Apply("Maximum", {Apply("Sqrt", {moments.variance}), Apply("Rsqrt", {count})});
}

constexpr std::string_view kImageParameter = "inputs|data|images|image";

constexpr LayerDef kImageLayers[] = {
    {"Resizing", LowerResizing, 0, 0, "", kImageParameter},
    {"CenterCrop", LowerCenterCrop, 0, 0, "", kImageParameter},
    {"AutoContrast", LowerAutoContrast, 0, 0, "", kImageParameter},
    {"RandomCrop", LowerRandomCrop, kAnyOptions, 0, "", kImageParameter},
    {"RandomBrightness RandomColorDegeneration RandomColorJitter RandomContrast RandomElasticTransform RandomErasing "
     "RandomFlip RandomGaussianBlur RandomGrayscale RandomHeight RandomHue RandomInvert RandomPerspective "
     "RandomPosterization RandomRotation RandomSaturation RandomSharpness RandomShear RandomTranslation RandomWidth "
     "RandomZoom RandAugment AugMix CutMix MixUp Mosaic Equalization Solarization",
     [](LayerCall& call) -> KerasTensors { return call.FloatInput(); }, kAnyOptions, 0, "", kImageParameter},

    {"tf.image.per_image_standardization", LowerImageStandardization, 0, 0, "", kImageParameter},
    {"ops.Resize", LowerResizing, 0, 0, "", kImageParameter},
    {"tf.image.resize", LowerResizeFunction, 0, 0, "", kImageParameter},
    {"tf.compat.v1.image.resize tf.compat.v1.image.resize_images tf.compat.v1.image.resize_bilinear", LowerOldResize, 0,
     0, "", kImageParameter},
    {"tf.compat.v1.image.resize_nearest_neighbor", LowerOldResize, 0, 1, "", kImageParameter},
    {"tf.compat.v1.image.resize_bicubic", LowerOldResize, 0, 2, "", kImageParameter},
    {"tf.image.rgb_to_grayscale ops.RGBToGrayscale", LowerGrayscale, 0, 0, "", kImageParameter},
    {"tf.image.grayscale_to_rgb", [](LayerCall& call) -> KerasTensors { return Concat(Exprs(3, call.Input()), -1); }, 0,
     0, "", kImageParameter},
    {"tf.image.flip_left_right", [](LayerCall& call) -> KerasTensors { return Reverse(call.Input(), {-2}); }, 0, 0, "",
     kImageParameter},
    {"tf.image.flip_up_down", [](LayerCall& call) -> KerasTensors { return Reverse(call.Input(), {-3}); }, 0, 0, "",
     kImageParameter},
};

}  // namespace

Expr ResizeImages(const Expr& x, const Expr& size, std::string_view method, bool antialias) {
  const AttrMap centered = {{"half_pixel_centers", true}};
  if (method == "nearest") return Apply("ResizeNearestNeighbor", {x, size}, centered);
  if (method == "area") return Apply("ResizeArea", {x, size});
  if (method == "bilinear" && !antialias) return Apply("ResizeBilinear", {x, size}, centered);
  if (method == "bicubic" && !antialias) return Apply("ResizeBicubic", {x, size}, centered);
  const std::string kernel(method == "bilinear" ? "triangle" : method == "bicubic" ? "keyscubic" : method);
  const Expr scale =
      CastTo(size, DType::kFloat32) / CastTo(VectorOf(x, {ExtentOf(x, 1), ExtentOf(x, 2)}), DType::kFloat32);
  return Apply("ScaleAndTranslate", {x, size, scale, ConstantBeside(x, Tensor::Zeros(DType::kFloat32, {2}))},
               {{"kernel_type", kernel}, {"antialias", antialias}});
}

std::span<const LayerDef> ImageLayers() { return kImageLayers; }

}  // namespace tensorctl::keras
