#include "lib/formats/keras/lower_model.h"

#include <algorithm>
#include <optional>

#include "lib/analysis/node_index.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/formats/keras/layer_def.h"
#include "lib/ops/handles.h"

namespace tensorctl::keras {
namespace {

constexpr int64_t kMostLayerCalls = 100'000;
constexpr int kMostRefusedOutputs = 1024;

DType DTypeNamed(const Json& name) {
  return name.is_string() ? ParseDType(name.get<std::string>()).value_or(DType::kFloat32) : DType::kFloat32;
}

// One call of a model: each of its layers' calls, after those that it uses.
class ModelWalk {
 public:
  ModelWalk(Lowering& lowering, const LayerSpec& model, bool is_training)
      : lowering_(lowering),
        builder_(lowering.builder),
        model_(model),
        is_training_(is_training),
        is_outermost_(&model == &lowering.architecture.model) {
    // These come first, so that no other node takes a layer's name.
    for (const LayerSpec& layer : model.children) {
      names_.push_back(builder_.UniqueName(layer.name));
      results_.emplace_back(layer.calls.size());
    }
  }

  // The outermost model gets no inputs, and makes placeholders.
  KerasTensors Run(const KerasTensors& inputs) {
    Require(is_outermost_ || inputs.size() == model_.inputs.size(), "it takes {}, but is given {}",
            Counted(std::ssize(model_.inputs), "input"), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorSource& source = model_.inputs[i];
      const LayerSpec& layer = model_.children[source.layer];
      const bool is_cast = kPlainTypes.contains(inputs[i].dtype()) && lowering_.architecture.release.major > 1;
      const Json& dtype = MemberOf(layer.config, "dtype");
      results_[source.layer][source.call] = KerasTensor(
          is_cast && dtype.is_string() ? CastTo(inputs[i], DTypeNamed(dtype)) : Expr(inputs[i]), inputs[i].mask);
      lowering_.kinds[&layer];
    }
    for (int layer = 0; layer < std::ssize(results_); ++layer) {
      for (int call = 0; call < std::ssize(results_[layer]); ++call) LowerWithSources({layer, call});
    }
    lowering_.kinds[&model_];
    KerasTensors outputs;
    for (const TensorSource& source : model_.outputs) outputs.push_back(TensorAt(source));
    return outputs;
  }

  // For the outermost model, once it has run.
  void Describe(Model& model) const {
    Signature signature{.key = "serving_default", .method = "tensorflow/serving/predict"};
    for (const TensorSource& source : model_.inputs) AddEntry(source, signature.inputs);
    for (const TensorSource& source : model_.outputs) AddEntry(source, signature.outputs);
    model.signatures = {std::move(signature)};
    for (size_t i = 0; i < results_.size(); ++i) {
      const LayerSpec& layer = model_.children[i];
      ListedLayer listed{.name = names_[i], .type = layer.class_name, .parameters = CountParameters(layer)};
      for (size_t call = 0; call < layer.calls.size(); ++call) {
        for (const KerasTensor& output : *results_[i][call])
          listed.outputs.push_back(ToString(TensorName::Parse(output.name)));
        for (const TensorSource& source : layer.calls[call].sources) {
          if (std::ranges::count(listed.inputs, names_[source.layer]) == 0)
            listed.inputs.push_back(names_[source.layer]);
        }
      }
      model.layers.push_back(std::move(listed));
    }
  }

 private:
  std::optional<KerasTensors>& ResultsAt(const TensorSource& source) { return results_[source.layer][source.call]; }

  const KerasTensor& TensorAt(const TensorSource& source) const {
    const KerasTensors& outputs = *results_[source.layer][source.call];
    Require(0 <= source.output && source.output < std::ssize(outputs), "output {} of {} is used, but it has {}",
            source.output, model_.children[source.layer].name, outputs.size());
    return outputs[source.output];
  }

  void LowerWithSources(const TensorSource& wanted) {
    std::set<std::pair<int, int>> started;
    for (std::vector<TensorSource> pending = {wanted}; !pending.empty();) {
      const TensorSource next = pending.back();
      const LayerSpec& layer = model_.children[next.layer];
      const std::vector<TensorSource>& sources = layer.calls[next.call].sources;
      const auto is_missing = [&](const TensorSource& source) { return !ResultsAt(source); };
      if (ResultsAt(next)) {
        pending.pop_back();
      } else if (std::ranges::any_of(sources, is_missing)) {
        Require(started.emplace(next.layer, next.call).second, "the layer {} depends on itself", layer.name);
        std::ranges::copy_if(sources, std::back_inserter(pending), is_missing);
      } else {
        ResultsAt(next) = At(fmt::format("{} ({})", layer.name, layer.class_name), [&] { return Lower(next); });
      }
    }
  }

  KerasTensor AddInput(int index) {
    const LayerSpec& layer = model_.children[index];
    Require(is_outermost_, "it is not among its model's inputs");
    const AttrMap attrs = {{"dtype", DTypeNamed(MemberOf(layer.config, "dtype"))},
                           {"shape", ShapeFromJson(MemberOf(layer.config, "batch_shape"))}};
    const Expr input(builder_, builder_.AddNode({names_[index], &RowOf(ops::kPlaceholder), {}, attrs})[0]);
    builder_.AddAlias(layer.name, input);
    lowering_.kinds[&layer];
    if (MemberOf(layer.config, "ragged") != true) return input;
    const std::string reason = fmt::format("{} is a ragged input, which is not supported", layer.name);
    const DType dtype = input.dtype();
    return Expr(builder_,
                builder_.AddRefusal(layer.name + "/ragged", "keras.InputLayer", reason, {input}, {&dtype, 1})[0]);
  }

  KerasTensors Lower(const TensorSource& which) {
    const LayerSpec& layer = model_.children[which.layer];
    if (layer.type == "InputLayer") return AddInput(which.layer);
    const CallSpec& call = layer.calls[which.call];
    Arguments arguments{call.positional, call.keywords, {}, is_training_};
    for (const TensorSource& source : call.sources) arguments.tensors.push_back(TensorAt(source));
    // Up to 3.15, Keras 3 overrides this keyword when it predicts.
    const Release release = lowering_.architecture.release;
    if (const Json& training = MemberOf(call.keywords, "training"); training.is_boolean())
      arguments.is_training = training == true && (release.major < 3 || release >= Release{3, 16});

    // A shared layer's later calls are "dense/call_1" and so on.
    const std::string scope = which.call == 0 ? layer.name : fmt::format("{}/call_{}", layer.name, which.call);
    const std::string name = which.call == 0 ? names_[which.layer] : builder_.UniqueName(scope);
    KerasTensors outputs;
    {
      const GraphBuilder::Scope inside(builder_, scope);
      try {
        outputs = LowerCall(lowering_, layer, arguments);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kUnsupported) throw;
        outputs = Refuse(which.layer, name, error.what(), arguments.tensors);
      }
    }
    Name(which, name, outputs);
    return outputs;
  }

  int CountUsedOutputs(int layer) const {
    int count = 1;
    const auto note = [&](const TensorSource& source) {
      if (source.layer == layer) count = std::max(count, std::min(source.output, kMostRefusedOutputs) + 1);
    };
    std::ranges::for_each(model_.outputs, note);
    for (const LayerSpec& other : model_.children) {
      for (const CallSpec& call : other.calls) std::ranges::for_each(call.sources, note);
    }
    return count;
  }

  KerasTensors Refuse(int index, const std::string& name, std::string_view cause, const KerasTensors& inputs) {
    const LayerSpec& layer = model_.children[index];
    std::vector<Json> hints = layer.output_hints;
    hints.resize(CountUsedOutputs(index));
    std::vector<DType> dtypes;
    dtypes.reserve(hints.size() + 1);
    for (const Json& hint : hints) dtypes.push_back(DTypeNamed(MemberOf(hint, "dtype")));
    dtypes.push_back(DType::kBool);  // What it makes of a mask.
    const std::string reason = fmt::format(
        "{}; give this layer's output with --feed {}=FILE, or export a SavedModel from Keras with model.export(FOLDER)",
        cause, name);
    const Exprs results = ExprsOf(builder_, builder_.AddRefusal("call", "keras." + layer.class_name, reason,
                                                                {inputs.begin(), inputs.end()}, dtypes));
    const bool drops_mask = layer.type == "Lambda" && MemberOf(layer.config, "mask").is_null();
    const bool has_mask = !drops_mask && std::ranges::any_of(inputs, [](const KerasTensor& x) { return !!x.mask; });
    KerasTensors outputs;
    for (size_t i = 0; i < hints.size(); ++i) {
      const Shape shape = ShapeFromJson(MemberOf(hints[i], "shape"));
      outputs.emplace_back(shape.has_rank() ? Apply("EnsureShape", {results[i]}, {{"shape", shape}}) : results[i],
                           has_mask ? results.back() : Expr());
    }
    return outputs;
  }

  // Later layers use the named node, so that feeding it cuts the graph there.
  void Name(const TensorSource& which, const std::string& name, KerasTensors& outputs) {
    const bool is_result = is_outermost_ && std::ranges::any_of(model_.outputs, [&](const TensorSource& output) {
                             return output.layer == which.layer && output.call == which.call;
                           });
    BuiltTensors values;
    for (const KerasTensor& output : outputs) {
      const bool narrows = is_result && output.narrow_dtype != DType::kUnknown && output.dtype() == DType::kFloat32;
      const GraphBuilder::Scope inside(builder_, name);
      values.push_back(narrows ? CastTo(output, output.narrow_dtype) : Expr(output));
    }
    const OpHandle op = values.size() == 1 ? ops::kIdentity : ops::kIdentityN;
    const BuiltTensors named = builder_.AddNode({name, &RowOf(op), values});
    for (size_t i = 0; i < named.size(); ++i) {
      static_cast<BuiltTensor&>(outputs[i]) = named[i];
      if (which.call == 0 && named[i].body == 0) AddAlias(model_.children[which.layer].name, i, named[i]);
    }
  }

  // A layer of the outermost model has the first claim to a name.
  void AddAlias(const std::string& layer, size_t output, const BuiltTensor& tensor) const {
    const std::string alias = output == 0 ? layer : fmt::format("{}:{}", layer, output);
    if (is_outermost_) lowering_.model.aliases.erase(alias);
    builder_.AddAlias(alias, tensor);
  }

  void AddEntry(const TensorSource& source, std::vector<Signature::Entry>& entries) const {
    const KerasTensor& tensor = TensorAt(source);
    const LayerSpec& layer = model_.children[source.layer];
    const bool is_input = layer.type == "InputLayer";
    const std::string& name = is_input ? names_[source.layer] : tensor.name;
    const std::string key = source.call == 0 && source.output == 0 ? layer.name : name;
    if (std::ranges::count(entries, key, &Signature::Entry::key) == 0)
      entries.push_back({key, ToString(TensorName::Parse(name)), tensor.dtype(), tensor.shape()});
    if (!source.key.empty()) builder_.AddAlias(source.key, {name});
  }

  int64_t CountParameters(const LayerSpec& layer) const {
    int64_t count = 0;
    for (const LayerSpec& child : layer.children) count += CountParameters(child);
    if (lowering_.stored != nullptr && lowering_.stored->contains(&layer)) {
      for (const Tensor& weight : lowering_.stored->at(&layer).weights) count += weight.size();
    } else if (lowering_.weights.contains(&layer)) {
      for (const Expr& weight : lowering_.weights.at(&layer)) count += std::max<int64_t>(weight.shape().size(), 0);
    }
    return count;
  }

  Lowering& lowering_;
  GraphBuilder& builder_;
  const LayerSpec& model_;
  bool is_training_;
  bool is_outermost_;
  std::vector<std::string> names_;                                 // By layer.
  std::vector<std::vector<std::optional<KerasTensors>>> results_;  // By layer and call.
};

KerasTensors LowerNestedModel(LayerCall& call) {
  return ModelWalk(call.lowering(), call.layer(), call.is_training()).Run(call.Inputs());
}

// Such as the masks that no layer has looked at, and what a refused layer had begun.
void DropUnusedNodes(Model& model) {
  std::vector<std::string> roots = model.init_ops;
  for (const SavedVariable& variable : model.variables) roots.push_back(variable.name);
  for (const auto& [alias, tensor] : model.aliases) roots.push_back(tensor);
  for (const ListedLayer& layer : model.layers) roots.insert(roots.end(), layer.outputs.begin(), layer.outputs.end());
  KeepNodes(model.graph.nodes, NodeIndex(model.graph.nodes).Ancestors(roots));
}

}  // namespace

KerasTensors LowerCall(Lowering& lowering, const LayerSpec& layer, Arguments arguments) try {
  Require(++lowering.call_count <= kMostLayerCalls, "it is past the limit of {} calls of layers", kMostLayerCalls);
  static constexpr LayerDef kModelRow{"Model", LowerNestedModel, kRawInputs | kAnyOptions};
  const LayerDef& row = layer.kind == LayerKind::kModel ? kModelRow : RowOfLayer(layer);
  LayerCall call(lowering, layer, row, std::move(arguments));
  KerasTensors outputs = row.lower(call);
  Require(!outputs.empty(), "it has no output");
  const uint32_t keeping = kKeepsMask | (call.release().major >= 3 ? kKeepsMaskInKeras3 : kKeepsMask);
  if ((row.traits & keeping) != 0) outputs[0].mask = call.Inputs()[0].mask;
  call.Finish();
  if (layer.kind != LayerKind::kModel) {
    for (KerasTensor& output : outputs) output.narrow_dtype = call.narrow_dtype();
  }
  return outputs;
} catch (const Json::exception& error) {
  Fail("its config is malformed: {}", JsonErrorText(error));
}

WeightKinds LowerModel(const Architecture& architecture, const StoredLayers* stored, Model& model) {
  Lowering lowering{architecture, stored, model, GraphBuilder(model)};
  ModelWalk walk(lowering, architecture.model, false);
  walk.Run({});
  walk.Describe(model);
  DropUnusedNodes(model);
  return std::move(lowering.kinds);
}

}  // namespace tensorctl::keras
