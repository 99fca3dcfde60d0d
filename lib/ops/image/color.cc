// Color spaces and adjustments. The last axis is the channel.
#include <array>
#include <cmath>

#include "lib/base/cast.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

template <class T>
using Pixel = std::array<T, 3>;

// A color by its hue in [0, 1) and its largest and smallest components.
template <class T>
struct Shade {
  T hue;
  T most;
  T range;

  static Shade Of(const Pixel<T>& rgb) {
    const auto [red, green, blue] = rgb;
    const T most = std::max({red, green, blue});
    const T range = most - std::min({red, green, blue});
    if (!(range > 0)) return {0, most, range};
    const T sixths = red == most     ? (green - blue) / range
                     : green == most ? (blue - red) / range + 2
                                     : (red - green) / range + 4;
    return {sixths / 6 + (sixths < 0 ? 1 : 0), most, range};
  }

  T saturation() const { return most > 0 ? range / most : 0; }

  Pixel<T> ToRgb() const {
    const auto component = [&](T share) { return most - range * (1 - std::clamp<T>(share, 0, 1)); };
    return {component(std::abs(6 * hue - 3) - 1), component(2 - std::abs(6 * hue - 2)),
            component(2 - std::abs(6 * hue - 4))};
  }
};

enum Change { kToHsv, kToRgb, kTurnHue, kScaleSaturation };

template <class T>
Pixel<T> Changed(const Pixel<T>& pixel, int change, T amount) {
  if (change == kToRgb) return Shade<T>{pixel[0], pixel[2], pixel[1] * pixel[2]}.ToRgb();
  Shade<T> shade = Shade<T>::Of(pixel);
  if (change == kToHsv) return {shade.hue, shade.saturation(), shade.most};
  if (change == kTurnHue) shade.hue += amount - std::floor(shade.hue + amount);
  if (change == kScaleSaturation) shade.range = std::clamp<T>(shade.saturation() * amount, 0, 1) * shade.most;
  return shade.ToRgb();
}

void InferAdjustment(InferContext& c) {
  for (int i = 1; i < c.num_inputs(); ++i) c.RequireScalar(i);
  c.set_shape(0, c.ShapeOfRankBetween(0, c.num_inputs() > 1 ? 3 : 1));
}

void InferPixels(InferContext& c) {
  InferAdjustment(c);
  Require(Compatible(c.shape(0)[-1], 3), "the images have shape {}, but must have 3 channels", c.shape(0));
  c.output(0).shape.Set(-1, 3);
}

Kernel PixelsCpu(const PrepareContext& c) {
  return [change = c.op().variant](RunContext& r) {
    const float amount = r.num_inputs() > 1 ? r.input(1).scalar<float>() : 0;
    Dispatch<kFloats>(r.input(0).dtype(), [&]<class T>() {
      const T* in = r.input(0).data<T>();
      T* out = r.output(0).mutable_data<T>();
      ParallelFor(r.input(0).size() / 3, 40, [&](int64_t begin, int64_t end) {
        for (int64_t i = 3 * begin; i < 3 * end; i += 3)
          std::ranges::copy(Changed<T>({in[i], in[i + 1], in[i + 2]}, change, amount), out + i);
      });
    });
  };
}

// Moves each sample away from the mean of its image's channel. The first version also clamps.
Kernel ContrastCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Tensor images = Cast(r.input(0), DType::kFloat32);
    const float factor = r.input(1).scalar<float>();
    const int64_t channels = images.dim(-1);
    const int64_t pixels = images.dim(-3) * images.dim(-2);
    const std::span<float> result = r.output(0).mutable_values<float>();
    ParallelFor(images.size() / (pixels * channels), 4.0 * pixels * channels, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin * channels; plane < end * channels; ++plane) {
        const int64_t first = plane / channels * pixels * channels + plane % channels;
        const float* in = images.data<float>() + first;
        double sum = 0;
        for (int64_t i = 0; i < pixels; ++i) sum += in[i * channels];
        const auto mean = static_cast<float>(sum / pixels);
        for (int64_t i = 0; i < pixels; ++i) result[first + i * channels] = (in[i * channels] - mean) * factor + mean;
      }
    });
    if (r.num_inputs() == 2) return;
    for (float& value : result)
      value = std::max(std::min(value, r.input(3).scalar<float>()), r.input(2).scalar<float>());
  };
}

constexpr OpDef kOps[] = {
    {.name = "RGBToHSV",
     .inputs = "images: T",
     .outputs = "output: T",
     .attrs = "T: {floats} = float32",
     .infer = InferPixels,
     .cpu = PixelsCpu,
     .traits = kWidensHalves,
     .variant = kToHsv},
    {.name = "HSVToRGB",
     .inputs = "images: T",
     .outputs = "output: T",
     .attrs = "T: {floats} = float32",
     .infer = InferPixels,
     .cpu = PixelsCpu,
     .traits = kWidensHalves,
     .variant = kToRgb},
    {.name = "AdjustHue",
     .inputs = "images: T; delta: float32",
     .outputs = "output: T",
     .attrs = "T: {float16, float32} = float32",
     .infer = InferPixels,
     .cpu = PixelsCpu,
     .traits = kWidensHalves,
     .variant = kTurnHue},
    {.name = "AdjustSaturation",
     .inputs = "images: T; scale: float32",
     .outputs = "output: T",
     .attrs = "T: {float16, float32} = float32",
     .infer = InferPixels,
     .cpu = PixelsCpu,
     .traits = kWidensHalves,
     .variant = kScaleSaturation},
    {.name = "AdjustContrast",
     .inputs = "images: T; contrast_factor: float32; min_value: float32; max_value: float32",
     .outputs = "output: float32",
     .attrs = "T: {signed, uint8, float32, float64}",
     .infer = InferAdjustment,
     .cpu = ContrastCpu},
    {.name = "AdjustContrastv2",
     .inputs = "images: T; contrast_factor: float32",
     .outputs = "output: T",
     .attrs = "T: {float16, float32} = float32",
     .infer = InferAdjustment,
     .cpu = ContrastCpu,
     .traits = kWidensHalves},
};

}  // namespace

std::span<const OpDef> ColorOps() { return kOps; }

}  // namespace tensorctl
