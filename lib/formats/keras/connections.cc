// A call is written in one of these ways, where a tensor is a layer's name, a call and an output:
//
//   [["a", 0, 0, {keywords}], ["b", 0, 0, {keywords}]]      Keras 1 and 2: the tensors of the first argument
//   ["a", 0, 0, {"y": ["b", 0, 0]}]                         the same for a TFOpLambda, which keeps the nesting
//   {"args": [{"class_name": "__keras_tensor__", ...}], "kwargs": {...}}       Keras 3
#include "lib/formats/keras/connections.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "lib/base/place.h"

namespace tensorctl::keras {
namespace {

constexpr std::string_view kConstantMark = "_CONSTANT_VALUE";
constexpr int kMostHintedOutputs = 1024;

bool IsTriple(const Json& value) {
  return value.is_array() && (value.size() == 3 || value.size() == 4) && value[0].is_string() &&
         value[1].is_number_integer() && (value[2].is_number_integer() || value[0] == kConstantMark);
}

class Connector {
 public:
  explicit Connector(LayerSpec& model) : model_(model) {
    for (int i = 0; i < std::ssize(model.children); ++i)
      Require(by_name_.emplace(model.children[i].name, i).second, "it has two layers named {}", model.children[i].name);
  }

  void Connect(const Json& entries) {
    for (size_t i = 0; i < entries.size(); ++i) {
      LayerSpec& layer = model_.children[i];
      for (const Json& node : MemberOf(entries[i], "inbound_nodes"))
        layer.calls.push_back(At(layer.name, [&] { return ParseCall(node); }));
      if (layer.type == "InputLayer") layer.calls.resize(1);
    }
    Collect(model_.config.at("input_layers"), "", model_.inputs);
    Collect(model_.config.at("output_layers"), "", model_.outputs);
    NumberCallsFromZero();
  }

 private:
  TensorSource SourceOf(const Json& triple) const {
    const auto name = triple.at(0).get<std::string>();
    const auto found = by_name_.find(name);
    Require(found != by_name_.end(), "it uses the layer {}, which the model does not have", name);
    const auto number = [&](size_t k) { return TensorFromJson(triple.at(k), DType::kInt32).scalar<int32_t>(); };
    return {found->second, number(1), number(2)};
  }

  void Collect(const Json& value, const std::string& key, std::vector<TensorSource>& sources) const {
    if (IsTriple(value)) {
      sources.emplace_back(SourceOf(value)).key = key;
      return;
    }
    Require(value.is_structured(), "its inputs and outputs must be lists of a layer's name and two numbers");
    for (const auto& [name, element] : value.items()) Collect(element, value.is_object() ? name : "", sources);
  }

  Json WithTensors(const Json& value, CallSpec& call) {
    const bool is_keras_tensor = MemberOf(value, "class_name") == "__keras_tensor__";
    if (is_keras_tensor || (!is_keras_3_ && IsTriple(value))) {
      if (!is_keras_tensor && value.size() == 4 && !value[3].empty() && call.keywords.empty())
        call.keywords = WithTensors(value[3], call);
      if (!is_keras_tensor && value[0] == kConstantMark) return value[2];
      const TensorSource source = SourceOf(is_keras_tensor ? value.at("config").at("keras_history") : value);
      if (is_keras_tensor && 0 <= source.output && source.output < kMostHintedOutputs) {
        std::vector<Json>& hints = model_.children[source.layer].output_hints;
        hints.resize(std::max<size_t>(hints.size(), source.output + 1));
        hints[source.output] = value["config"];
      }
      call.sources.push_back(source);
      return {{"@tensor", call.sources.size() - 1}};
    }
    if (!value.is_structured() || value.contains("@array")) return value;
    Json copy = value.is_array() ? Json::array() : Json::object();
    for (const auto& [key, element] : value.items())
      (value.is_array() ? copy.emplace_back() : copy[key]) = WithTensors(element, call);
    return copy;
  }

  CallSpec ParseCall(const Json& node) {
    CallSpec call;
    is_keras_3_ = node.contains("args") && node.contains("kwargs");
    if (is_keras_3_) {
      call.positional = WithTensors(node["args"], call);
      call.keywords = WithTensors(node["kwargs"], call);
    } else {
      call.positional.push_back(WithTensors(node, call));
    }
    Require(call.positional.is_array() && call.keywords.is_object(), "its inbound_nodes are malformed");
    return call;
  }

  // A nested model counts its own inputs as its call 0: always up to Keras 2, and in Keras 3 among the outputs alone.
  // Every call that a file lists is used, so the lowest number that is used is that of the first.
  void NumberCallsFromZero() {
    std::vector<TensorSource*> uses;
    for (LayerSpec& layer : model_.children) {
      for (CallSpec& call : layer.calls) {
        for (TensorSource& source : call.sources) uses.push_back(&source);
      }
    }
    for (TensorSource& source : model_.inputs) uses.push_back(&source);
    for (TensorSource& source : model_.outputs) {
      const LayerSpec& layer = model_.children[source.layer];
      if (is_keras_3_ && layer.kind == LayerKind::kModel && layer.type != "Sequential") --source.call;
      uses.push_back(&source);
    }
    std::vector<int> first(model_.children.size(), 1);
    for (const TensorSource* use : uses) first[use->layer] = std::min(first[use->layer], use->call);
    for (TensorSource* use : uses) {
      const LayerSpec& layer = model_.children[use->layer];
      use->call = layer.calls.size() == 1 ? 0 : use->call - first[use->layer];
      Require(use->call < std::ssize(layer.calls) && use->call >= 0, "it uses call {} of {}, which is called {} times",
              use->call, layer.name, layer.calls.size());
    }
  }

  LayerSpec& model_;
  std::map<std::string, int> by_name_;
  bool is_keras_3_ = false;
};

// The first layer that says what it takes: a nested model or a wrapper may leave that to a layer inside it.
const Json* DeclaringConfig(const LayerSpec& layer) {
  if (!MemberOf(layer.config, "batch_shape").is_null()) return &layer.config;
  if (layer.kind != LayerKind::kModel || layer.inputs.size() != 1) return nullptr;
  return DeclaringConfig(layer.children[layer.inputs[0].layer]);
}

LayerSpec ImpliedInput(const LayerSpec& first, const Json& built_for) {
  LayerSpec input{.name = first.name + "_input", .class_name = "InputLayer", .type = "InputLayer"};
  // Before Keras 2.2 a Sequential model inside another has no name.
  if (first.type == "Sequential" && !first.config.contains("name") && first.inputs.size() == 1)
    input.name = first.children[first.inputs[0].layer].name;
  input.config = {{"batch_shape", built_for}};
  input.calls.resize(1);
  if (const Json* declaring = DeclaringConfig(first)) {
    input.config["batch_shape"] = (*declaring)["batch_shape"];
    input.config["dtype"] = MemberOf(*declaring, declaring->contains("input_dtype") ? "input_dtype" : "dtype");
  }
  if (first.type == "TextVectorization" || first.type == "StringLookup") input.config["dtype"] = "string";
  return input;
}

CallSpec CallOn(std::vector<TensorSource> sources) {
  CallSpec call{.sources = std::move(sources)};
  Json& tensors = call.positional.emplace_back(Json::array());
  for (size_t i = 0; i < call.sources.size(); ++i) tensors.push_back({{"@tensor", i}});
  return call;
}

// Keras 1 may start with a Merge of whole models, whose inputs are then the model's. Returns their outputs.
std::vector<TensorSource> HoistBranches(LayerSpec& model) {
  std::vector<LayerSpec> layers;
  std::vector<TensorSource> results;
  for (LayerSpec& branch : std::exchange(model.children[0].children, {})) {
    Require(branch.kind == LayerKind::kModel && !branch.outputs.empty(), "a Merge of layers cannot start a model");
    const int offset = static_cast<int>(layers.size());
    for (LayerSpec& layer : branch.children) {
      for (CallSpec& call : layer.calls) {
        for (TensorSource& source : call.sources) source.layer += offset;
      }
      layers.push_back(std::move(layer));
    }
    for (const TensorSource& input : branch.inputs) model.inputs.push_back({input.layer + offset});
    results.push_back(branch.outputs[0]);
    results.back().layer += offset;
  }
  model.children.insert(model.children.begin(), std::move_iterator(layers.begin()), std::move_iterator(layers.end()));
  return results;
}

}  // namespace

void ConnectFunctional(LayerSpec& model, const Json& entries) { Connector(model).Connect(entries); }

void ConnectSequential(LayerSpec& model, const Json& built_for) {
  std::vector<LayerSpec>& layers = model.children;
  Require(!layers.empty(), "{} has no layers", model.name);
  std::vector<TensorSource> previous = {{}};
  if (layers[0].type == "Merge") {
    previous = HoistBranches(model);
  } else {
    if (layers[0].type != "InputLayer") layers.insert(layers.begin(), ImpliedInput(layers[0], built_for));
    layers[0].calls.resize(1);
    model.inputs = previous;
  }
  for (int i = 0; i < std::ssize(layers); ++i) {
    if (layers[i].calls.empty()) layers[i].calls.push_back(CallOn(std::exchange(previous, {{i}})));
  }
  model.outputs = previous;
}

}  // namespace tensorctl::keras
