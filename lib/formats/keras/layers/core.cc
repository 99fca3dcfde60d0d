// Dense layers, embeddings and masks, and what does nothing outside training.
#include <algorithm>

#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/layers/activations.h"

namespace tensorctl::keras {
namespace {

Expr AddBias(const Expr& x, const Expr& bias) { return x.shape().rank() == 1 ? x + bias : Apply("BiasAdd", {x, bias}); }

KerasTensors LowerDense(LayerCall& call) {
  const Expr x = call.FloatInput();
  const int64_t units = call.Size("units");
  Expr y = MatMulLast(x, call.Weight("kernel", {x.shape()[-1], units}));
  if (call.Bool("use_bias", true)) y = AddBias(y, call.Weight("bias", {units}));
  return Activate(call, y);
}

// The length that each letter of an einsum term has in `shape`. An ellipsis takes the axes that are left.
void NoteLengths(std::string_view term, const Shape& shape, std::map<char, int64_t>& lengths) {
  const size_t dots = std::min(term.find("..."), term.size());
  for (size_t i = 0; i < term.size(); ++i) {
    const auto axis = static_cast<int64_t>(i) - (i < dots ? 0 : std::ssize(term));
    if (term[i] != '.' && shape[axis] != kUnknownDim) lengths.emplace(term[i], shape[axis]);
  }
}

KerasTensors LowerEinsumDense(LayerCall& call) {
  const Expr x = call.FloatInput();
  const std::string equation = call.Required("equation");
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  Require(comma < arrow && arrow != std::string::npos, "its equation {} is malformed", equation);
  const std::string output = equation.substr(arrow + 2);
  std::map<char, int64_t> lengths;
  NoteLengths(equation.substr(0, comma), x.shape(), lengths);
  const Json& stated = call.Required("output_shape");
  NoteLengths(output, Shape{kUnknownDim} + ShapeFromJson(stated.is_array() ? stated : Json::array({stated})), lengths);
  const auto length = [&](char letter) { return lengths.contains(letter) ? lengths[letter] : kUnknownDim; };

  Shape kernel;
  for (const char letter : equation.substr(comma + 1, arrow - comma - 1)) kernel.Append(length(letter));
  Expr y = Apply("Einsum", {x, call.Weight("kernel", kernel)}, {{"equation", equation}});
  if (const std::string axes = call.String("bias_axes"); !axes.empty()) {
    Shape bias;
    for (const char letter : output.substr(std::min(output.find_first_of(axes), output.size()))) {
      if (letter != '.') bias.Append(axes.find(letter) != std::string::npos ? length(letter) : 1);
    }
    const int elided = output.ends_with("...") ? y.rank() - static_cast<int>(output.size() - 3) : 0;
    y = y + call.Weight("bias", bias + Shape(Ints(std::max(elided, 0), 1)));
  }
  return Activate(call, y);
}

KerasTensors LowerHighway(LayerCall& call) {
  const Expr x = call.FloatInput();
  const int64_t width = x.shape()[-1];
  Expr y = MatMulLast(x, call.Weight("kernel", {width, width}));
  call.Ignore({"transform_bias"});
  const bool has_bias = call.Bool("use_bias", true);
  const bool is_bias_second = call.release() < Release{1, 2};
  if (has_bias && is_bias_second) y = AddBias(y, call.Weight("bias", {width}));
  Expr gate = MatMulLast(x, call.Weight("carry_kernel", {width, width}));
  if (has_bias && !is_bias_second) y = AddBias(y, call.Weight("bias", {width}));
  if (has_bias) gate = AddBias(gate, call.Weight("carry_bias", {width}));
  return x + Apply("Sigmoid", {gate}) * (Activate(call, y) - x);
}

KerasTensors LowerMaxoutDense(LayerCall& call) {
  const Expr x = WithRank(call.FloatInput(), 2);
  const int64_t pieces = call.Size("nb_feature");
  const int64_t units = call.Size("units");
  Expr y = Apply("Einsum", {x, call.Weight("kernel", {pieces, x.shape()[1], units})},
                 {{"equation", std::string("bi,piu->bpu")}});
  if (call.Bool("use_bias", true)) y = y + call.Weight("bias", {pieces, units});
  return Reduce("Max", y, {1}, false);
}

// A ReversibleEmbedding can also score each token against a vector.
KerasTensors LowerEmbedding(LayerCall& call) {
  const Expr x = call.Input();
  const Expr table = call.Weight("embeddings", {call.Size("input_dim"), call.Size("output_dim")});
  const Expr own_reverse =
      call.Bool("tie_weights", true) ? Expr() : call.Weight("reverse_embeddings", {table.shape()[1], table.shape()[0]});
  const double cap = call.Number("logit_soft_cap", 0);
  if (call.Bool("reverse")) {
    call.Ignore({"mask_zero"});
    const Expr logits = MatMulLast(call.FloatInput(), own_reverse ? own_reverse : Transpose(table, {1, 0}));
    return cap == 0 ? logits : Apply("Tanh", {logits / cap}) * cap;
  }
  Expr ids = kIndexTypes.contains(x.dtype()) ? x : CastTo(x, DType::kInt32);
  // In Keras 3 a negative one counts from the end.
  if (call.release().major >= 3)
    ids = Select(ApplyWith("Less", ids, 0), ids + static_cast<double>(table.shape()[0]), ids);
  return KerasTensor(Gather(table, ids, 0), call.Bool("mask_zero") ? ApplyWith("NotEqual", x, 0) : Expr());
}

KerasTensors LowerMasking(LayerCall& call) {
  const Expr x = call.Input();
  const Expr mask = Reduce("Any", ApplyWith("NotEqual", x, call.Number("mask_value", 0)), {-1}, false);
  return KerasTensor(x * CastTo(ExpandDims(mask, -1), x.dtype()), mask);
}

// Keras 2's drops the mask.
KerasTensors LowerIdentity(LayerCall& call) {
  const KerasTensors inputs = call.Inputs();
  return call.release().major < 3 ? KerasTensors(Exprs(inputs.begin(), inputs.end())) : inputs;
}

KerasTensors LowerNoise(LayerCall& call) {
  if (call.is_training()) {
    call.lowering().model.warnings.push_back(
        fmt::format("{} is called with training=True, so Keras would draw random numbers; here it does nothing",
                    call.layer().name));
  }
  return call.Inputs();
}

// Those of keras.applications, which has these classes for itself.
KerasTensors LowerLayerScale(LayerCall& call) {
  call.Ignore({"init_values"});
  return call.FloatInput() * call.Weight("gamma", {call.Size("projection_dim")});
}

KerasTensors LowerScaledResidual(LayerCall& call) {
  const KerasTensors inputs = call.Inputs();
  Require(inputs.size() == 2, "it takes 2 inputs, but is given {}", inputs.size());
  return inputs[0] + inputs[1] * NumberOf(call.Required("scale"));
}

constexpr LayerDef kCoreLayers[] = {
    {"Dense", LowerDense, kKeepsMask},
    {"EinsumDense", LowerEinsumDense},
    {"Highway", LowerHighway},
    {"MaxoutDense", LowerMaxoutDense},
    {"Embedding ReversibleEmbedding", LowerEmbedding, kRawInputs},
    {"Masking", LowerMasking},
    {"Identity", LowerIdentity},
    {"ActivityRegularization", [](LayerCall& call) { return call.Inputs(); }, kAnyOptions},
    {"Dropout SpatialDropout1D SpatialDropout2D SpatialDropout3D AlphaDropout GaussianDropout GaussianNoise "
     "StochasticDepth",
     LowerNoise, kAnyOptions},
    {"LayerScale", LowerLayerScale},
    {"CustomScaleLayer Custom>CustomScaleLayer", LowerScaledResidual},
};

}  // namespace

std::span<const LayerDef> CoreLayers() { return kCoreLayers; }

}  // namespace tensorctl::keras
