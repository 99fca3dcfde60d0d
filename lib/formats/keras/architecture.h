// A Keras model's config as a tree of layers, in one form whichever release wrote it.
#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "lib/codecs/json.h"

namespace tensorctl::keras {

// One output of one call of a layer of the same model.
struct TensorSource {
  int layer = 0;
  int call = 0;
  int output = 0;
  std::string key;  // Of a model's input or output that is in a dict.
};

// In the arguments, {"@tensor": k} stands for sources[k]. Tuples are lists, slices are {"start", "stop", "step"},
// the ellipsis is "...", and an array is {"@array": lists, "dtype": name}.
struct CallSpec {
  Json positional = Json::array();
  Json keywords = Json::object();
  std::vector<TensorSource> sources;
};

enum class LayerKind {
  kLayer,
  kModel,      // A Sequential one is given the calls, inputs and outputs that it implies.
  kOperation,  // Of keras.ops.
  kCustom,     // A class from outside Keras, even if it has a built-in one's name.
};

struct LayerSpec {
  LayerKind kind = LayerKind::kLayer;
  std::string name;
  std::string class_name;  // As the file has it.
  std::string type;        // Today's name of that class.
  Json config;             // With today's keys, and without the layers inside it.
  std::vector<CallSpec> calls;
  std::vector<Json> output_hints;  // {"shape", "dtype"} by output, where the file says what its users got.

  // A model's layers, or those that a wrapper, an RNN or an `activation` holds, in the order of their weights.
  std::vector<LayerSpec> children;
  std::string path;          // From its parent, in a .keras file's weights and assets.
  bool is_trainable = true;  // Which decides where a legacy file lists its weights.

  std::vector<TensorSource> inputs;  // Of a model.
  std::vector<TensorSource> outputs;
};

struct Release {
  int major = 2;
  int minor = 0;
  int patch = 0;

  auto operator<=>(const Release&) const = default;
};

struct Architecture {
  LayerSpec model;
  Release release;
  bool is_theano = false;  // Whose convolutions flip their kernels, and pad in their own way.
  std::vector<std::string> warnings;
};

// JSON as Python writes it, where NaN and Infinity may be bare. They become strings.
Json ParsePythonJson(std::string_view text);

// What a file says beside the config. Each may be empty.
struct Provenance {
  std::string version;
  std::string backend;
  std::string likely_backend;  // For Keras 1, which names none.
};

Architecture ParseArchitecture(Json config, const Provenance& provenance);

}  // namespace tensorctl::keras
