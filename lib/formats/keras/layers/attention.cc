// Attention layers.
#include <algorithm>
#include <cmath>

#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/layers/activations.h"

namespace tensorctl::keras {
namespace {

Expr BothMasks(const Expr& a, const Expr& b) { return a && b ? Apply("LogicalAnd", {a, b}) : a ? a : b; }

// [queries, keys]: how many steps each key lies before each query.
Expr StepsBack(const Expr& query, const Expr& key, int64_t axis) {
  return ExpandDims(CountTo(query, ExtentOf(query, axis)), 1) - CountTo(key, ExtentOf(key, axis));
}

Expr CausalMask(const Expr& query, const Expr& key, int64_t axis) {
  return ApplyWith("GreaterEqual", StepsBack(query, key, axis), 0);
}

Expr Contract(const Expr& a, const Expr& b, std::string equation) {
  return Apply("Einsum", {a, b}, {{"equation", std::move(equation)}});
}

Expr DenseAttentionScores(LayerCall& call, const Expr& query, const Expr& key) {
  const bool is_additive = call.layer().type == "AdditiveAttention";
  call.Required("use_scale");
  const Expr scale =
      call.Bool("use_scale") ? call.Weight("scale", is_additive ? Shape{query.shape()[-1]} : Shape()) : Expr();
  const auto scaled = [&](const Expr& x) { return scale ? x * scale : x; };
  if (call.Choice("score_mode", {"dot", "concat"}) == 0 && !is_additive)
    return scaled(Apply("BatchMatMulV2", {query, key}, {{"adj_y", true}}));
  const Expr sums = ExpandDims(query, -2) + ExpandDims(key, -3);
  if (is_additive) return Reduce("Sum", scaled(Apply("Tanh", {sums})), {-1}, false);
  return Reduce("Sum", Apply("Tanh", {scaled(sums)}), {-1}, false) * call.Weight("concat_score_weight", {});
}

// Its inputs are the query, the value and perhaps the key.
KerasTensors LowerDenseAttention(LayerCall& call) {
  const KerasTensors inputs = call.Inputs();
  if (inputs.size() != 2 && inputs.size() != 3)
    FailUnsupported("it does not take a query and a value, so it is a custom class");
  const KerasTensor& query = inputs[0];
  const KerasTensor& value = inputs[1];
  const Expr scores = DenseAttentionScores(call, query, inputs.back());
  Expr mask = value.mask ? ExpandDims(value.mask, -2) : Expr();
  const bool was_made_causal = call.Bool("causal");
  if (call.Bool("use_causal_mask") || was_made_causal) mask = BothMasks(mask, CausalMask(query, value, -2));
  const Expr weights = MaskedSoftmax(scores, {-1}, mask, SoftmaxMaskingOf(call.release()));
  Expr y = Apply("BatchMatMulV2", {weights, value});
  if (query.mask) y = Select(ExpandDims(query.mask, -1), y, 0);
  KerasTensors outputs = KerasTensor(y, query.mask);
  if (call.Bool("return_attention_scores")) outputs.emplace_back(weights);
  return outputs;
}

// Multi-head and grouped-query attention. Projected tensors are [batch..., heads, width].
class HeadedAttention {
 public:
  explicit HeadedAttention(LayerCall& call)
      : call_(call), query_(call.Input()), value_(call.TensorIn("value")), key_(call.TensorIn("key")) {
    call.Ignore({"query_shape", "key_shape", "value_shape", "flash_attention"});
    if (!value_) call.RefuseMissing("value");
    if (!key_) key_ = value_;
    Require(query_.rank() <= kMostAxes, "its query has rank {}", query_.rank());
  }

  KerasTensors Run(int64_t heads, int64_t key_heads, int64_t key_width, int64_t value_width) {
    const Expr query = Project("query", query_, 1, {heads, key_width}) * (1 / std::sqrt(key_width));
    const Expr key = Project("key", key_, 1, {key_heads, key_width});
    const Expr gate = call_.Bool("use_gate") ? Project("gate", query_, 1, {heads, value_width}) : Expr();
    const Expr value = Project("value", value_, 1, {key_heads, value_width});
    auto [y, weights] =
        Attend(query, RepeatElements(key, heads / key_heads, -2), RepeatElements(value, heads / key_heads, -2));
    if (gate) y = y * Apply("Sigmoid", {gate});
    const Shape shape = call_.Has("output_shape") ? Shape(call_.IntList("output_shape")) : Shape{query_.shape()[-1]};
    KerasTensors outputs = KerasTensor(Project("attention_output", y, 2, shape), query_.mask);
    if (call_.Bool("return_attention_scores")) outputs.emplace_back(weights);
    return outputs;
  }

 private:
  static constexpr int kMostAxes = 10;
  static constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";

  // Sums over the last `summed` axes.
  Expr Project(std::string_view name, const Expr& x, int summed, const Shape& shape) {
    Require(x.rank() <= kMostAxes + 1 && x.rank() > summed && shape.rank() <= kMostAxes, "its {} is {}", name,
            x.shape());
    const GraphBuilder::Scope scope(call_.builder(), name);
    const size_t kept = x.rank() - summed;
    const std::string_view made = kLetters.substr(x.rank(), shape.rank());
    const Expr y = Contract(x, call_.Weight("kernel", x.shape().Slice(-summed) + shape),
                            fmt::format("{},{}{}->{}{}", kLetters.substr(0, x.rank()), kLetters.substr(kept, summed),
                                        made, kLetters.substr(0, kept), made));
    return call_.Bool("use_bias", true) ? y + call_.Weight("bias", shape) : y;
  }

  Expr MaskOf(std::string_view keyword, const KerasTensor& x, int64_t new_axis) {
    const Expr given = call_.TensorIn(keyword);
    const bool is_overridden =
        &x == &query_ && call_.release() >= Release{3, 8} && call_.layer().type == "MultiHeadAttention";
    const Expr mask = given && !is_overridden ? CastTo(given, DType::kBool) : x.mask;
    return mask ? ExpandDims(mask, new_axis) : mask;
  }

  // [batch, queries, keys], or less.
  Expr Mask() {
    const Expr given = call_.TensorIn("attention_mask");
    Expr mask = given ? CastTo(given, DType::kBool) : Expr();
    // Before Keras 2.10 the layer did not look at its inputs' masks.
    if (call_.release() >= Release{2, 10}) {
      for (const Expr& each :
           {MaskOf("query_mask", query_, -1), MaskOf("value_mask", value_, -2), MaskOf("key_mask", key_, -2)})
        mask = BothMasks(mask, each);
    }
    if (call_.Bool("use_causal_mask")) mask = BothMasks(mask, CausalMask(query_, value_, 1));
    if (!call_.Has("sliding_window")) return mask;
    return BothMasks(
        mask, ApplyWith("Less", Apply("Abs", {StepsBack(query_, value_, 1)}), call_.Number("sliding_window", 0)));
  }

  // Keras 3 has a faster way for the common case, which treats a row that is all masked differently.
  SoftmaxMasking Masking() {
    const bool is_common =
        call_.Number("dropout", 0) == 0 && !call_.Bool("return_attention_scores") && query_.rank() == 3;
    const bool replaces = call_.Bool("softmax_robust_masking") || (is_common && call_.release().major >= 3);
    return replaces ? SoftmaxMasking::kReplaced : SoftmaxMaskingOf(call_.release());
  }

  // The scores are [other axes..., heads, the queries' attention axes..., the keys'...].
  std::pair<Expr, Expr> Attend(const Expr& query, const Expr& key, const Expr& value) {
    const int rank = query.rank();
    const Ints axes = call_.Has("attention_axes") ? call_.IntList("attention_axes") : AxesFrom(1, rank - 2);
    const std::string targets(kLetters.substr(0, rank));
    std::string sources = targets;
    std::string shared = targets.substr(0, rank - 1);
    std::string of_queries;
    std::string of_keys;
    for (const int64_t stated : axes) {
      if (stated < 0 && call_.release().major < 3) call_.RefuseOption("attention_axes");
      const int axis = NormalizeAxis(stated, rank - 1);
      sources[axis] = kLetters[rank + axis];
      std::erase(shared, targets[axis]);
      of_queries += targets[axis];
      of_keys += sources[axis];
    }
    const std::string scored = shared + of_queries + of_keys;
    const Expr scores = Contract(query, key, fmt::format("{},{}->{}", targets, sources, scored));
    const int count = static_cast<int>(axes.size());
    Expr mask = Mask();
    while (mask && mask.rank() < scores.rank()) mask = ExpandDims(mask, std::max(mask.rank() - 2 * count, 0));
    const Expr weights = MaskedSoftmax(scores, AxesFrom(-count, 0), mask, Masking());
    return {Contract(weights, value, fmt::format("{},{}->{}", scored, sources, targets)), weights};
  }

  LayerCall& call_;
  KerasTensor query_;
  KerasTensor value_;
  KerasTensor key_;
};

KerasTensors LowerMultiHeadAttention(LayerCall& call) {
  const int64_t heads = call.Size("num_heads");
  const int64_t width = call.Size("key_dim");
  return HeadedAttention(call).Run(heads, heads, width, call.Has("value_dim") ? call.Size("value_dim") : width);
}

KerasTensors LowerGroupedQueryAttention(LayerCall& call) {
  const int64_t width = call.Size("head_dim");
  return HeadedAttention(call).Run(call.Size("num_query_heads"), call.Size("num_key_value_heads"), width, width);
}

constexpr LayerDef kAttentionLayers[] = {
    {"Attention AdditiveAttention", LowerDenseAttention, 0, 0, "", "inputs mask"},
    {"MultiHeadAttention", LowerMultiHeadAttention, 0, 0, "", "inputs|query value key"},
    {"GroupedQueryAttention GroupQueryAttention", LowerGroupedQueryAttention, 0, 0, "", "inputs|query value key"},
};

}  // namespace

std::span<const LayerDef> AttentionLayers() { return kAttentionLayers; }

}  // namespace tensorctl::keras
