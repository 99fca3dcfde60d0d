// Activations by name, as layers and as functions. A named one has the defaults of its function's options.
#include "lib/formats/keras/layers/activations.h"

#include <algorithm>
#include <cmath>

#include "lib/base/text.h"
#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/lower_model.h"

namespace tensorctl::keras {
namespace {

struct ReluOptions {
  double negative_slope = 0;
  std::optional<double> max_value;
  double threshold = 0;
};

Expr LeakyRelu(const Expr& x, double slope) { return Apply("LeakyRelu", {x}, {{"alpha", static_cast<float>(slope)}}); }

Expr GeneralRelu(const Expr& x, const ReluOptions& options) {
  const auto [slope, most, threshold] = options;
  if (slope != 0 && !most && threshold == 0) return LeakyRelu(x, slope);
  Expr y = threshold != 0 ? Select(ApplyWith("Greater", x, threshold), x, 0) : Apply(most == 6 ? "Relu6" : "Relu", {x});
  if (most && (most != 6 || threshold != 0)) y = Clip(y, 0, *most);
  return slope == 0 ? y : y + ApplyWith("Minimum", x - threshold, 0) * slope;
}

Expr ScaledElu(const Expr& x, double alpha) {
  const Expr y = Apply("Elu", {x});
  return alpha == 1 ? y : Select(ApplyWith("Greater", x, 0), y, y * alpha);
}

Expr HardSigmoid(const Expr& x) { return Apply("Relu6", {x + 3}) * (1.0 / 6); }

Expr Celu(const Expr& x, double alpha) { return Apply("Elu", {x / alpha}) * alpha; }
Expr HardShrink(const Expr& x, double limit) { return Select(ApplyWith("Greater", Apply("Abs", {x}), limit), x, 0); }
Expr SoftShrink(const Expr& x, double limit) { return x - Clip(x, -limit, limit); }
Expr Squareplus(const Expr& x, double b) { return (x + Apply("Sqrt", {x * x + b})) * 0.5; }

Expr Glu(const Expr& x, int64_t axis) {
  const Exprs halves = Split(x, 2, axis);
  return halves[0] * Apply("Sigmoid", {halves[1]});
}

Expr SparsePlus(const Expr& x) {
  return Select(ApplyWith("Less", x, 1), Apply("Square", {Apply("Relu", {x + 1})}) * 0.25, x);
}

// The threshold is the largest of (the sum of the k greatest - 1) / k.
Expr Sparsemax(const Expr& x) {
  const Expr sorted = Apply("TopKV2", {x, ExtentOf(x, -1).Beside(x)});
  const auto running_sum = [&](const Expr& terms) { return Apply("Cumsum", {terms, IntBeside(x, -1)}); };
  const Expr thresholds = (running_sum(sorted) - 1) / running_sum(Apply("OnesLike", {sorted}));
  return Apply("Relu", {x - Reduce("Max", thresholds, {-1}, true)});
}

struct NamedActivation {
  std::string_view names;  // Between spaces.
  Expr (*apply)(const Expr&);
};

constexpr NamedActivation kActivations[] = {
    {"linear", [](const Expr& x) { return x; }},
    {"relu", [](const Expr& x) { return Apply("Relu", {x}); }},
    {"relu6", [](const Expr& x) { return Apply("Relu6", {x}); }},
    {"leaky_relu", [](const Expr& x) { return LeakyRelu(x, 0.2); }},
    {"elu", [](const Expr& x) { return Apply("Elu", {x}); }},
    {"celu", [](const Expr& x) { return Celu(x, 1); }},
    {"selu", [](const Expr& x) { return Apply("Selu", {x}); }},
    {"gelu", [](const Expr& x) { return Gelu(x, false); }},
    {"gelu_new", [](const Expr& x) { return Gelu(x, true); }},
    {"glu", [](const Expr& x) { return Glu(x, -1); }},
    {"tanh", [](const Expr& x) { return Apply("Tanh", {x}); }},
    {"hard_tanh", [](const Expr& x) { return Clip(x, -1, 1); }},
    {"tanh_shrink", [](const Expr& x) { return x - Apply("Tanh", {x}); }},
    {"sigmoid", [](const Expr& x) { return Apply("Sigmoid", {x}); }},
    {"hard_sigmoid", HardSigmoid},
    {"log_sigmoid", [](const Expr& x) { return Apply("Neg", {Apply("Softplus", {Apply("Neg", {x})})}); }},
    {"sparse_sigmoid", [](const Expr& x) { return Clip(x * 0.5 + 0.5, 0, 1); }},
    {"silu swish", [](const Expr& x) { return x * Apply("Sigmoid", {x}); }},
    {"hard_silu hard_swish", [](const Expr& x) { return x * HardSigmoid(x); }},
    {"mish", [](const Expr& x) { return x * Apply("Tanh", {Apply("Softplus", {x})}); }},
    {"softplus", [](const Expr& x) { return Apply("Softplus", {x}); }},
    {"softsign", [](const Expr& x) { return Apply("Softsign", {x}); }},
    {"squareplus", [](const Expr& x) { return Squareplus(x, 4); }},
    {"sparse_plus", SparsePlus},
    {"soft_shrink", [](const Expr& x) { return SoftShrink(x, 0.5); }},
    {"hard_shrink", [](const Expr& x) { return HardShrink(x, 0.5); }},
    {"exponential exp", [](const Expr& x) { return Apply("Exp", {x}); }},
    {"softmax softmax_v2", [](const Expr& x) { return Apply("Softmax", {x}); }},
    {"log_softmax log_softmax_v2", [](const Expr& x) { return Apply("LogSoftmax", {x}); }},
    {"sparsemax", Sparsemax},
};

Expr ActivateByName(const Expr& x, std::string_view name) {
  for (const NamedActivation& activation : kActivations) {
    if (std::ranges::count(SplitText(activation.names, ' '), name) > 0) return activation.apply(x);
  }
  FailUnsupported("the activation {} is not one of Keras's, and its code is not in the file", name);
}

// A function that is not Keras's own may still be TensorFlow's.
std::string ActivationName(const Json& function) {
  if (function.is_string()) return function.get<std::string>();
  const Json& module = MemberOf(function, "module");
  const Json& name = MemberOf(function, "config");
  const std::string home = module.is_string() ? module.get<std::string>() : "";
  const bool is_known = home.starts_with("keras.") || home.starts_with("tf_keras.") || home.starts_with("tensorflow.");
  if (!is_known || !name.is_string())
    FailUnsupported("its activation {} is Python code, which is not in the file", name.is_string() ? name.dump() : "");
  return name.get<std::string>();
}

// Each may be shared along some axes.
Expr WeightPerElement(LayerCall& call, std::string_view name, const Expr& x) {
  const Tensor stored = call.PeekWeight();
  // Keras 1 does not save which.
  Shape shape =
      stored && (!x.shape().has_rank() || call.release().major == 1) ? stored.shape() : x.shape().Slice(1, x.rank());
  const Json& shared = call.Option("shared_axes");
  for (const Json& axis : shared) {
    if (!axis.is_null()) shape.Set(IntegerOf(axis) - 1, 1);
  }
  return call.Weight(name, shape);
}

KerasTensors LowerPRelu(LayerCall& call) {
  const Expr x = call.FloatInput();
  return Prelu(x, WeightPerElement(call, "alpha", x));
}

KerasTensors LowerParametricSoftplus(LayerCall& call) {
  const Expr x = call.FloatInput();
  const Expr alpha = WeightPerElement(call, "alpha", x);
  return Apply("Softplus", {x * WeightPerElement(call, "beta", x)}) * alpha;
}

KerasTensors LowerSRelu(LayerCall& call) {
  const Expr x = call.FloatInput();
  const Expr left = WeightPerElement(call, "t_left", x);
  const Expr left_slope = WeightPerElement(call, "a_left", x);
  const Expr right = left + Apply("Abs", {WeightPerElement(call, "t_right", x)});
  const Expr leak = ApplyWith("Minimum", x - left, 0) * left_slope;
  const Expr floored = Apply("Maximum", {x, left});
  return (call.is_theano() ? Apply("Minimum", {floored + leak, right}) : Apply("Minimum", {floored, right}) + leak) +
         Apply("Relu", {x - right}) * WeightPerElement(call, "a_right", x);
}

KerasTensors LowerRelu(LayerCall& call) {
  ReluOptions options{call.Number("negative_slope", 0), std::nullopt, call.Number("threshold", 0)};
  if (call.Has("max_value")) options.max_value = call.Number("max_value", 0);
  return GeneralRelu(call.Input(), options);
}

Ints SoftmaxAxes(LayerCall& call, const Expr& x) {
  if (call.Has("axis")) return call.IntList("axis");
  return call.layer().kind == LayerKind::kOperation ? AxesFrom(0, x.rank()) : Ints{-1};
}

KerasTensors LowerSoftmaxLayer(LayerCall& call) {
  const KerasTensor x = call.FloatInput();
  const SoftmaxMasking masking =
      call.Bool("robust_masking") ? SoftmaxMasking::kReplaced : SoftmaxMaskingOf(call.release());
  return MaskedSoftmax(x, SoftmaxAxes(call, x), x.mask, masking);
}

KerasTensors LowerSoftmaxFunction(LayerCall& call) {
  return SoftmaxOver(call.Input(), SoftmaxAxes(call, call.Input()), call.row().op);
}

KerasTensors LowerNamed(LayerCall& call) { return ActivateByName(call.Input(), call.row().op); }

constexpr LayerDef ActivationFunction(std::string_view names, KerasTensors (*lower)(LayerCall&),
                                      std::string_view op = "") {
  return {names, lower, 0, 0, op, "inputs|x|features|logits"};
}

constexpr LayerDef kActivationLayers[] = {
    {"Activation", [](LayerCall& call) -> KerasTensors { return Activate(call, call.Input()); }, kKeepsMask},
    {"ReLU", LowerRelu, kKeepsMask},
    {"LeakyReLU",
     [](LayerCall& call) -> KerasTensors { return LeakyRelu(call.FloatInput(), call.Number("negative_slope", 0.3)); },
     kKeepsMask},
    {"ELU", [](LayerCall& call) -> KerasTensors { return ScaledElu(call.FloatInput(), call.Number("alpha", 1)); },
     kKeepsMask},
    {"ThresholdedReLU",
     [](LayerCall& call) -> KerasTensors {
       return GeneralRelu(call.FloatInput(), {.threshold = call.Number("theta", 1)});
     },
     kKeepsMask},
    {"PReLU", LowerPRelu, kKeepsMask},
    {"ParametricSoftplus", LowerParametricSoftplus, kKeepsMask},
    {"SReLU", LowerSRelu, kKeepsMask},
    {"Softmax", LowerSoftmaxLayer, kKeepsMask, 0, "", "inputs mask"},

    ActivationFunction("ops.ReLU", LowerRelu),
    ActivationFunction("tf.softmax ops.Softmax", LowerSoftmaxFunction, "Softmax"),
    ActivationFunction("tf.log_softmax ops.LogSoftmax", LowerSoftmaxFunction, "LogSoftmax"),
    ActivationFunction("tf.log_sigmoid ops.LogSigmoid", LowerNamed, "log_sigmoid"),
    ActivationFunction("ops.HardSigmoid", LowerNamed, "hard_sigmoid"),
    ActivationFunction("ops.HardSilu", LowerNamed, "hard_silu"),
    ActivationFunction("ops.HardTanh", LowerNamed, "hard_tanh"),
    ActivationFunction("ops.Mish", LowerNamed, "mish"),
    ActivationFunction("ops.SparsePlus", LowerNamed, "sparse_plus"),
    ActivationFunction("ops.SparseSigmoid", LowerNamed, "sparse_sigmoid"),
    ActivationFunction("ops.TanhShrink", LowerNamed, "tanh_shrink"),
    ActivationFunction(
        "tf.leaky_relu",
        [](LayerCall& call) -> KerasTensors { return LeakyRelu(call.Input(), call.Number("alpha", 0.2)); }),
    ActivationFunction(
        "ops.LeakyRelu",
        [](LayerCall& call) -> KerasTensors { return LeakyRelu(call.Input(), call.Number("negative_slope", 0.2)); }),
    ActivationFunction(
        "tf.elu ops.Elu",
        [](LayerCall& call) -> KerasTensors { return ScaledElu(call.Input(), call.Number("alpha", 1)); }),
    ActivationFunction("ops.Celu",
                       [](LayerCall& call) -> KerasTensors { return Celu(call.Input(), call.Number("alpha", 1)); }),
    ActivationFunction("tf.gelu ops.Gelu",
                       [](LayerCall& call) -> KerasTensors { return Gelu(call.Input(), call.Bool("approximate")); }),
    ActivationFunction("ops.Glu",
                       [](LayerCall& call) -> KerasTensors { return Glu(call.Input(), call.Int("axis", -1)); }),
    ActivationFunction(
        "ops.HardShrink",
        [](LayerCall& call) -> KerasTensors { return HardShrink(call.Input(), call.Number("threshold", 0.5)); }),
    ActivationFunction(
        "ops.SoftShrink",
        [](LayerCall& call) -> KerasTensors { return SoftShrink(call.Input(), call.Number("threshold", 0.5)); }),
    ActivationFunction("ops.Squareplus",
                       [](LayerCall& call) -> KerasTensors { return Squareplus(call.Input(), call.Number("b", 4)); }),
    ActivationFunction("tf.silu tf.swish ops.Silu",
                       [](LayerCall& call) -> KerasTensors {
                         return call.Input() * Apply("Sigmoid", {call.Input() * call.Number("beta", 1)});
                       }),
    ActivationFunction("ops.Threshold",
                       [](LayerCall& call) -> KerasTensors {
                         const Expr x = call.Input();
                         return Select(ApplyWith("Greater", x, call.Number("threshold", 0)), x,
                                       call.Number("default_value", 0));
                       }),
};

}  // namespace

Expr Activate(LayerCall& call, const Expr& x, std::string_view key) {
  for (const LayerSpec& child : call.layer().children) {
    if (child.path == key) return LowerCall(call.lowering(), child, Arguments::Of(x))[0];
  }
  if (!call.Has(key)) return x;
  const std::string name = ActivationName(call.Option(key));
  if (name == "hard_sigmoid" && call.release().major < 3) return Clip(x * 0.2 + 0.5, 0, 1);
  return ActivateByName(x, name);
}

Expr SoftmaxOver(const Expr& x, const Ints& axes, std::string_view op) {
  if (axes == Ints{-1} || axes == Ints{x.rank() - 1}) return Apply(op, {x});
  if (axes.size() == 1) return MoveAxis(Apply(op, {MoveAxis(x, axes[0], -1)}), -1, axes[0]);
  const Expr shifted = x - Reduce("Max", x, axes, true);
  const Expr powers = Apply("Exp", {shifted});
  const Expr sum = Reduce("Sum", powers, axes, true);
  return op == "Softmax" ? powers / sum : shifted - Apply("Log", {sum});
}

SoftmaxMasking SoftmaxMaskingOf(Release release) {
  return release.major < 3 ? SoftmaxMasking::kAdded : SoftmaxMasking::kZeroed;
}

Expr MaskedSoftmax(const Expr& scores, const Ints& axes, const Expr& mask, SoftmaxMasking masking) {
  constexpr double kMaskedScore = -1e9;
  if (!mask) return SoftmaxOver(scores, axes);
  const Expr masked = masking == SoftmaxMasking::kAdded ? scores + Select(mask, ScalarLike(scores, 0), kMaskedScore)
                                                        : Select(mask, scores, kMaskedScore);
  const Expr weights = SoftmaxOver(masked, axes);
  return masking == SoftmaxMasking::kZeroed ? Select(mask, weights, 0) : weights;
}

std::span<const LayerDef> ActivationLayers() { return kActivationLayers; }

}  // namespace tensorctl::keras
