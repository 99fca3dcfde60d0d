// Layers that normalize, with statistics that are stored or computed.
#include "lib/formats/keras/layers/normalization.h"

#include <algorithm>

#include "lib/formats/keras/layer_def.h"

namespace tensorctl::keras {
namespace {

// The axes that a layer's weights run along.
class FeatureAxes {
 public:
  FeatureAxes(const Expr& x, Ints axes) : x_(x), axes_(std::move(axes)) {
    if (axes_ == Ints{-1}) return;  // Which needs no rank.
    for (int64_t& axis : axes_) axis = NormalizeAxis(axis, x.rank()) - x.rank();
    was_unordered_ = !std::ranges::is_sorted(axes_);
    std::ranges::sort(axes_);
  }

  const Ints& axes() const { return axes_; }
  bool IsLast() const { return axes_ == Ints{-1}; }

  Ints Others() const {
    Ints others = AxesFrom(-x_.rank(), 0);
    std::erase_if(others, [&](int64_t axis) { return std::ranges::count(axes_, axis) > 0; });
    return others;
  }

  Shape shape() const {
    Shape shape;
    for (const int64_t axis : axes_) shape.Append(x_.shape()[axis]);
    return shape;
  }

  // Gives a tensor of that shape the axes of length 1 that line it up with the input.
  Expr Aligned(const Expr& values) const {
    if (axes_ == AxesFrom(-values.rank(), 0) || values.rank() > std::ssize(axes_) || values.rank() == 0) return values;
    Extents shape(-axes_[0], 1);
    for (int i = 0; i < values.rank(); ++i) shape[axes_[i] - axes_[0]] = ExtentOf(values, i);
    return Reshape(values, shape);
  }

  // Some are stored with those axes already.
  Expr Weight(LayerCall& call, std::string_view name, LayerCall::Training training = LayerCall::kTrainable) const {
    const Tensor stored = call.PeekWeight();
    Shape expected = shape();
    if (stored && stored.rank() > expected.rank() && stored.rank() == x_.rank()) {
      expected = x_.shape();
      for (const int64_t axis : Others()) expected.Set(axis, 1);
    }
    // Keras 2 lists the lengths in the order of the config's axes, and then takes them as if those were ascending.
    if (stored && stored.rank() == expected.rank() && stored.size() == expected.size() && stored.shape() != expected &&
        was_unordered_)
      return Aligned(
          Reshape(call.Weight(name, stored.shape(), training), {expected.dims().begin(), expected.dims().end()}));
    return Aligned(call.Weight(name, expected, training));
  }

 private:
  Expr x_;
  Ints axes_;  // Negative, and ascending.
  bool was_unordered_ = false;
};

// Keras 2 writes the last axis as a positive number. After a layer that is refused, a run has to check that it is last.
Expr NormalizedInput(LayerCall& call) {
  const Expr x = call.FloatInput();
  const Ints axes = call.IntList("axis");
  const bool tells_rank = !x.shape().has_rank() && axes.size() == 1 && 0 < axes[0] && axes[0] < kMaxRank;
  return tells_rank ? WithRank(x, static_cast<int>(axes[0]) + 1) : x;
}

Expr ScaleAndShift(LayerCall& call, const FeatureAxes& features, Expr y) {
  if (call.Bool("scale", true)) y = y * features.Weight(call, "gamma");
  return call.Bool("center", true) ? y + features.Weight(call, "beta") : y;
}

Expr FusedBatchNorm(const Expr& x, const Expr& gamma, const Expr& beta, const Moments& moving, double epsilon) {
  return Apply("FusedBatchNormV3",
               {x, gamma ? gamma : Apply("OnesLike", {moving.mean}), beta ? beta : Apply("ZerosLike", {moving.mean}),
                moving.mean, moving.variance},
               {{"epsilon", static_cast<float>(epsilon)}, {"is_training", false}});
}

// Keras 1 has modes: 1 normalizes each sample, and 2 always uses the batch's statistics.
KerasTensors LowerBatchNormalization(LayerCall& call) {
  call.Ignore({"synchronized", "renorm_clipping", "renorm_momentum", "fused"});
  const Expr x = NormalizedInput(call);
  const FeatureAxes features(x, call.IntList("axis"));
  const double epsilon = call.Number("epsilon", 1e-3);
  const Expr gamma = call.Bool("scale", true) ? features.Weight(call, "gamma") : Expr();
  const Expr beta = call.Bool("center", true) ? features.Weight(call, "beta") : Expr();
  Moments moments{features.Weight(call, "moving_mean", LayerCall::kFixed),
                  features.Weight(call, "moving_variance", LayerCall::kFixed)};
  if (call.Bool("renorm")) {
    for (const char* name : {"moving_stddev", "renorm_mean", "renorm_stddev"})
      features.Weight(call, name, LayerCall::kFixed);
  }
  const int64_t mode = call.Int("mode", 0);
  if (mode == 1) {
    moments = MomentsOf(x, {-1});
    return (x - moments.mean) / (Apply("Sqrt", {moments.variance + epsilon}) + epsilon) * gamma + beta;
  }
  // The first releases stored the standard deviation.
  if (mode == 0 && call.release() < Release{1, 0, call.is_theano() ? 7 : 6})
    return (x - moments.mean) / (moments.variance + epsilon) * gamma + beta;
  if (mode == 2 || (call.is_training() && call.layer().is_trainable)) {
    moments = MomentsOf(x, features.Others());
  } else if (features.IsLast() && x.shape().rank() == 4 && x.dtype() == DType::kFloat32 && moments.mean.rank() == 1) {
    return FusedBatchNorm(x, gamma, beta, moments, epsilon);
  }
  Expr factor = Apply("Rsqrt", {moments.variance + epsilon});
  if (gamma) factor = factor * gamma;
  return x * factor + (beta ? beta - moments.mean * factor : Apply("Neg", {moments.mean * factor}));
}

KerasTensors LowerLayerNormalization(LayerCall& call) {
  const Expr x = NormalizedInput(call);
  const FeatureAxes features(x, call.IntList("axis"));
  const double epsilon = call.Number("epsilon", 1e-3);
  if (!call.Bool("rms_scaling")) return ScaleAndShift(call, features, Standardize(x, features.axes(), epsilon));
  call.Ignore({"scale", "center"});
  return x * Apply("Rsqrt", {MomentsOf(x, features.axes()).variance + epsilon}) * features.Weight(call, "gamma");
}

KerasTensors LowerRmsNormalization(LayerCall& call) {
  const Expr x = call.FloatInput();
  const FeatureAxes features(x, call.IntList("axis"));
  return ScaleToUnitRms(x, features.axes(), call.Number("epsilon", 1e-6)) * features.Weight(call, "scale");
}

KerasTensors LowerGroupNormalization(LayerCall& call) {
  const KerasTensor x = call.FloatInput();
  const int axis = NormalizeAxis(call.Int("axis"), x.rank());
  const Extents shape = ExtentsOf(x);
  const Extent groups = call.Int("groups") == -1 ? shape[axis] : Extent(call.Size("groups"));
  Extents grouped = shape;
  grouped[axis] = shape[axis] / groups;
  grouped.insert(grouped.begin() + axis, groups);
  Ints axes = AxesFrom(1, x.rank() + 1);
  std::erase(axes, axis);
  if (x.mask && call.release().major < 3) FailUnsupported("a mask is not supported as its input");
  const Expr y = Reshape(Standardize(Reshape(x, grouped), axes, call.Number("epsilon", 1e-3)), shape);
  return ScaleAndShift(call, FeatureAxes(x, {axis}), y);
}

KerasTensors LowerUnitNormalization(LayerCall& call) {
  return ScaleToUnitLength(call.FloatInput(), call.IntList("axis"), call.release().major < 3 ? 1e-12 : 1e-24);
}

// Its statistics are in the config if they were given, and else among the weights.
KerasTensors LowerNormalization(LayerCall& call) {
  const Expr x = call.FloatInput();
  if (!call.layer().config.contains("axis")) call.RefuseMissing("axis");
  const FeatureAxes features(x, call.Has("axis") ? call.IntList("axis") : Ints());
  Moments moments;
  if (call.Has("mean")) {
    const auto given = [&](std::string_view key) {
      const Expr values = call.Operand(call.Required(key), call.dtype());
      if (!features.shape().is_known() || values.shape().size() == 1) return features.Aligned(values);
      const Expr shape = IntsBeside(x, features.shape().dims());
      return features.Aligned(
          Apply(values.rank() > features.shape().rank() ? "Reshape" : "BroadcastTo", {values, shape}));
    };
    moments = {given("mean"), given("variance")};
  } else {
    moments = {features.Weight(call, "mean", LayerCall::kFixed), features.Weight(call, "variance", LayerCall::kFixed)};
    call.Weight("count", {}, LayerCall::kFixed);
  }
  const Expr deviation = ApplyWith("Maximum", Apply("Sqrt", {moments.variance}), kKerasEpsilon);
  return call.Bool("invert") ? x * deviation + moments.mean : (x - moments.mean) / deviation;
}

KerasTensors LowerRescaling(LayerCall& call) {
  const Expr x = call.FloatInput();
  const Expr scaled = x * call.Operand(call.Required("scale"), call.dtype());
  const Json& offset = call.Option("offset");
  return offset.is_null() || offset == 0 ? scaled : scaled + call.Operand(offset, call.dtype());
}

constexpr LayerDef kNormalizationLayers[] = {
    {"BatchNormalization", LowerBatchNormalization, kKeepsMask},
    {"LayerNormalization", LowerLayerNormalization, kKeepsMask},
    {"RMSNormalization", LowerRmsNormalization, 0, 0, "", "inputs|x"},
    {"GroupNormalization", LowerGroupNormalization, kKeepsMask},
    {"UnitNormalization", LowerUnitNormalization, kKeepsMask},
    {"Normalization", LowerNormalization, kKeepsMaskInKeras3},
    {"Rescaling", LowerRescaling, kKeepsMaskInKeras3},
};

}  // namespace

Moments MomentsOf(const Expr& x, const Ints& axes) {
  const Expr mean = Reduce("Mean", x, axes, true);
  return {mean, Reduce("Mean", Apply("SquaredDifference", {x, mean}), axes, true)};
}

Expr Standardize(const Expr& x, const Ints& axes, double epsilon) {
  const Moments moments = MomentsOf(x, axes);
  return (x - moments.mean) * Apply("Rsqrt", {moments.variance + epsilon});
}

Expr ScaleToUnitLength(const Expr& x, const Ints& axes, double least) {
  return x * Apply("Rsqrt", {ApplyWith("Maximum", Reduce("Sum", x * x, axes, true), least)});
}

Expr ScaleToUnitRms(const Expr& x, const Ints& axes, double epsilon) {
  return x * Apply("Rsqrt", {Reduce("Mean", x * x, axes, true) + epsilon});
}

std::span<const LayerDef> NormalizationLayers() { return kNormalizationLayers; }

}  // namespace tensorctl::keras
