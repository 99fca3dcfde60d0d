#include "lib/formats/keras/architecture.h"

#include <algorithm>
#include <cctype>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/formats/keras/connections.h"
#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/old_configs.h"
#include "lib/graph/unique_names.h"

namespace tensorctl::keras {
namespace {

constexpr int kDeepestLayer = 32;

// Takes off the wrappers in which Python's values are written.
void Unwrap(Json& value) {
  if (!value.is_structured()) return;
  for (Json& element : value) Unwrap(element);
  if (MemberOf(value, "type") == "ndarray") value = Json(value.at("value"));  // Keras 2.2, as for a ReLU's limit.
  const Json& kind = MemberOf(value, "class_name");
  if (!kind.is_string()) return;
  const Json& config = MemberOf(value, "config");
  if (kind == "__tuple__" || kind == "TensorShape") {
    value = Json(config.is_null() ? value.at("items") : config.is_array() ? config : config.at("value"));
  } else if (kind == "__bytes__") {
    value = Json(config.at("value"));
  } else if (kind == "__slice__") {
    value = Json(config);
  } else if (kind == "__ellipsis__") {
    value = "...";
  } else if (kind == "__tensor__" || kind == "__numpy__") {
    value = {{"@array", config.at("value")}, {"dtype", config.at("dtype")}};
  }
}

// Keras's own rule, by which PReLU is "p_re_lu" and Conv2DTranspose "conv2d_transpose".
std::string SnakeCase(std::string_view name) {
  const auto is_lower = [&](size_t i) { return i < name.size() && std::islower(name[i] & 0xff) != 0; };
  std::string snake;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && std::isupper(name[i] & 0xff) != 0 && (is_lower(i - 1) || is_lower(i + 1))) snake += '_';
    snake += name[i];
  }
  return LowerCase(snake);
}

LayerKind KindOf(const Json& entry, const std::string& type) {
  const Json& stated = MemberOf(entry, "module");
  const std::string module = stated.is_string() ? stated.get<std::string>() : "keras";
  const std::string package = module.substr(0, module.find('.'));
  // Keras writes no module for a class of the main script.
  const bool is_unplaced = entry.contains("module") && stated.is_null();
  if (is_unplaced || (package != "keras" && package != "tf_keras" && package != "tensorflow"))
    return LayerKind::kCustom;
  if (type == "Sequential" || type == "Functional" || type == "Model") return LayerKind::kModel;
  if (module.starts_with("keras.src.ops") || module.starts_with("keras.src.activations") ||
      module.starts_with("keras.src.backend") || module.starts_with("keras.ops"))
    return LayerKind::kOperation;
  return LayerKind::kLayer;
}

class ArchitectureParser {
 public:
  LayerSpec Parse(Json entry, int depth) {
    Require(depth <= kDeepestLayer, "its layers are nested more than {} deep", kDeepestLayer);
    LayerSpec layer{.class_name = entry.at("class_name").get<std::string>()};
    layer.config = std::move(entry.at("config"));
    if (layer.config.is_array()) layer.config = {{"layers", std::move(layer.config)}};
    Require(layer.config.is_object(), "the config of a {} is not an object", layer.class_name);
    const Json& name = entry.contains("name") ? entry["name"] : MemberOf(layer.config, "name");
    layer.name = name.is_null() ? SnakeCase(layer.class_name) : name.get<std::string>();
    layer.type = layer.class_name;
    layer.kind = KindOf(entry, layer.type);
    // Keras 3 names no modules in an .h5 file, so only its config tells the op Add from the layer.
    if (release.major == 3 && !entry.contains("module") && !layer.config.contains("trainable") &&
        IsKnownOperation(layer.type))
      layer.kind = LayerKind::kOperation;
    layer.is_trainable = MemberOf(layer.config, "trainable") != false;
    if (layer.kind == LayerKind::kLayer) ModernizeConfig(layer);
    if (layer.kind == LayerKind::kModel) ParseLayers(layer, MemberOf(entry, "build_config"), depth);
    if (layer.kind == LayerKind::kLayer) ParseWrapped(layer, depth);
    return layer;
  }

  Release release;

 private:
  // A .keras file knows the layers in a list by their classes and positions, not by their names.
  void AdoptList(LayerSpec& parent, Json& entries, std::string_view folder, int depth) {
    Require(entries.is_array(), "{}: its {} are not a list", parent.name, folder);
    UniqueNames paths;
    for (Json& entry : entries) {
      Json own = Json::object();
      for (const auto& [key, value] : entry.items()) {
        if (key != "inbound_nodes") own[key] = std::move(value);
      }
      LayerSpec& child = parent.children.emplace_back(Parse(std::move(own), depth + 1));
      if (child.kind == LayerKind::kOperation) continue;
      const std::string_view name = std::string_view(child.class_name).substr(child.class_name.find('>') + 1);
      child.path = fmt::format("{}/{}", folder, paths.TakeLike(SnakeCase(name)));
    }
  }

  void ParseLayers(LayerSpec& model, const Json& build_config, int depth) {
    Json entries = std::move(model.config.at("layers"));
    AdoptList(model, entries, "layers", depth);
    if (model.type != "Sequential") return At(model.name, [&] { ConnectFunctional(model, entries); });
    const Json& built_for = MemberOf(model.config, "build_input_shape");
    ConnectSequential(model, built_for.is_null() ? MemberOf(build_config, "input_shape") : built_for);
  }

  void Adopt(LayerSpec& parent, Json entry, std::string_view path, int depth) {
    parent.children.push_back(Parse(std::move(entry), depth + 1));
    parent.children.back().path = path;
  }

  // An older file has no backward layer: it is the forward one, reversed.
  void ParseDirections(LayerSpec& layer, int depth) {
    Json forward = layer.config.at("layer");
    Json backward = MemberOf(layer.config, "backward_layer");
    if (backward.is_null()) {
      backward = forward;
      backward.at("config")["go_backwards"] = MemberOf(forward.at("config"), "go_backwards") != true;
    }
    Adopt(layer, std::move(forward), "forward_layer", depth);
    Adopt(layer, std::move(backward), "backward_layer", depth);
    layer.config.erase("layer");
    layer.config.erase("backward_layer");
  }

  void ParseWrapped(LayerSpec& layer, int depth) {
    if (layer.type == "Bidirectional") return ParseDirections(layer, depth);
    for (const char* key : {"layer", "cell", "activation"}) {
      const Json& entry = MemberOf(layer.config, key);
      if (!MemberOf(entry, "config").is_structured() || !entry.contains("class_name")) continue;
      Adopt(layer, std::move(layer.config[key]), key, depth);
      layer.config.erase(key);
    }
    for (const char* key : {"cells", "layers"}) {
      if (!MemberOf(layer.config, key).is_array()) continue;
      AdoptList(layer, layer.config[key], layer.type == "Pipeline" ? "_pipeline_layers" : key, depth);
      layer.config.erase(key);
    }
  }
};

bool HasKeyAnywhere(const Json& value, std::string_view key) {
  return value.is_structured() && (value.contains(key) || std::ranges::any_of(value, [&](const Json& element) {
                                     return HasKeyAnywhere(element, key);
                                   }));
}

Release ReleaseOf(const Json& config, std::string_view version) {
  if (const std::vector<std::string_view> parts = SplitText(version, '.'); parts.size() > 1) {
    const auto number = [&](size_t i) {
      return static_cast<int>(i < parts.size() ? ParseInteger(parts[i]).value_or(0) : 0);
    };
    return number(0) > 0 ? Release{number(0), number(1), number(2)} : Release{2, 2};  // TensorFlow.js gives its own.
  }
  // Keras 1.0 and Keras 3 write no version into an architecture. Initializers have input_axes since 3.15.
  if (HasKeyAnywhere(config, "batch_shape"))
    return {3, HasKeyAnywhere(config, "kernel_initializer") && !HasKeyAnywhere(config, "input_axes") ? 14 : 16};
  if (HasKeyAnywhere(config, "init") || HasKeyAnywhere(config, "input_dtype")) return {1, 0};
  return {config.contains("module") ? 3 : 2, 0};
}

}  // namespace

Json ParsePythonJson(std::string_view text) {
  std::string strict;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto starts_here = [&](std::string_view word) { return text.substr(i).starts_with(word); };
    constexpr std::string_view kBareWords[] = {"NaN", "Infinity", "-Infinity"};
    const auto* word = is_in_string ? std::end(kBareWords) : std::ranges::find_if(kBareWords, starts_here);
    if (word != std::end(kBareWords)) {
      strict += fmt::format("\"{}\"", *word);
      i += word->size() - 1;
      continue;
    }
    strict += text[i];
    if (text[i] == '"') is_in_string = !is_in_string;
    if (text[i] == '\\' && i + 1 < text.size()) strict += text[++i];
  }
  return ParseJson(strict);
}

Architecture ParseArchitecture(Json config, const Provenance& provenance) {
  const auto& [version, backend, likely_backend] = provenance;
  Architecture result{.release = ReleaseOf(config, version), .is_theano = backend == "theano"};
  if (result.release.major > 3) FailUnsupported("it was saved by Keras {}, and only 1 to 3 are known here", version);
  Unwrap(config);
  ArchitectureParser parser{result.release};
  result.model = parser.Parse(std::move(config), 0);
  if (result.model.kind != LayerKind::kModel) {
    FailUnsupported(
        "its model is of the class {}, whose code is not in the file; load it in Keras with that code, and call "
        "model.export(FOLDER) to get a SavedModel",
        result.model.class_name);
  }
  if (result.release.major == 1) CompleteKeras1(result, backend.empty() ? likely_backend : backend);
  return result;
}

}  // namespace tensorctl::keras
