// A .keras file keeps each object's variables as PATH/vars/0, 1 and so on, where PATH follows Python's attributes:
//
//   layers/sequential/layers/bidirectional_1/forward_layer/cell/vars/0
#include <algorithm>

#include "lib/base/text.h"
#include "lib/formats/keras/weights.h"

namespace tensorctl::keras {
namespace {

// What a built-in layer makes for itself and has no config for, in the order of a legacy file's weights. Releases
// differ in whether these start with "_".
constexpr std::string_view kInnerLayers[] = {"cell",        "query_dense",  "key_dense",   "gate_dense",
                                             "value_dense", "output_dense", "lookup_layer"};

constexpr std::string_view kOldLayersFolder = "_layer_checkpoint_dependencies";  // Keras 2.13's name for "layers".

// On Windows some releases joined paths with backslashes.
std::string PlainWeightPath(std::string path) {
  std::ranges::replace(path, '\\', '/');
  std::string plain;
  for (std::string_view part : SplitText(path, '/')) {
    if (part == kOldLayersFolder) part = "layers";
    if (part.starts_with('_')) part.remove_prefix(1);
    if (!part.empty()) plain += fmt::format("{}/", part);
  }
  return plain;
}

class PathAssigner {
 public:
  PathAssigner(const Hdf5Objects& file, ReadAsset assets) : assets_(assets) {
    for (const auto& [path, object] : file) {
      objects_[PlainWeightPath(path)] = object.value;
      skips_numbers_ = skips_numbers_ || path.starts_with(kOldLayersFolder);
    }
  }

  // `path` is empty or ends in "/".
  void Assign(const LayerSpec& layer, const std::string& path) {
    StoredLayer& stored = layers[&layer];
    TakeVariables(path, stored);
    for (const std::string_view inner : kInnerLayers) {
      if (std::ranges::count(layer.children, inner, &LayerSpec::path) == 0)
        TakeVariables(fmt::format("{}{}/", path, inner), stored);
    }
    if (layer.config.contains("vocabulary_size")) stored.vocabulary = assets_(AssetPath(path) + "vocabulary.txt");
    // A layer that is in several places is written only in the first.
    const LayerSpec& first = *by_name_.try_emplace(layer.name, &layer).first->second;
    if (!HasFolder(path) && &first != &layer && AreAlike(first, layer)) return Share(layer, first);
    for (const LayerSpec& child : layer.children) {
      if (!child.path.empty()) Assign(child, Renumbered(path + child.path) + '/');
    }
  }

  StoredLayers layers;

 private:
  static bool AreAlike(const LayerSpec& a, const LayerSpec& b) {
    return a.type == b.type && a.name == b.name && std::ranges::equal(a.children, b.children, AreAlike);
  }

  bool HasFolder(const std::string& path) const {
    const std::string plain = PlainWeightPath(path);
    const auto next = objects_.lower_bound(plain);
    return next != objects_.end() && next->first.starts_with(plain);
  }

  // Keras 2.13 counts a layer that has weights twice: dense, dense_2, dense_4.
  std::string Renumbered(const std::string& path) const {
    const size_t mark = path.rfind('_');
    const int64_t position = ParseInteger(path.substr(mark + 1)).value_or(0);
    if (!skips_numbers_ || mark == std::string::npos) return path;
    std::string numbered = path;
    for (int64_t number = 1, passed = 0; passed < position && number <= std::ssize(objects_); ++number) {
      numbered = fmt::format("{}_{}", path.substr(0, mark), number);
      if (HasFolder(numbered)) ++passed;
    }
    return numbered;
  }

  std::string AssetPath(const std::string& path) const {
    std::string stored;
    for (const std::string_view part : SplitText(path, '/')) {
      if (!part.empty()) stored += fmt::format("{}/", part == "layers" && skips_numbers_ ? kOldLayersFolder : part);
    }
    return stored;
  }

  void TakeVariables(const std::string& path, StoredLayer& stored) const {
    const std::string folder = PlainWeightPath(path) + "vars/";
    const auto take = [&](const std::string& name) {
      const auto found = objects_.find(folder + name + '/');
      if (found == objects_.end() || !found->second) return false;
      stored.weights.push_back(found->second);
      return true;
    };
    for (int i = 0; take(std::to_string(i));) ++i;
    if (stored.weights.empty()) take("idf_weights");
  }

  void Share(const LayerSpec& copy, const LayerSpec& first) {
    StoredLayer& stored = layers[&copy] = layers[&first];
    if (stored.first == nullptr) stored.first = &first;
    for (size_t i = 0; i < copy.children.size(); ++i) Share(copy.children[i], first.children[i]);
  }

  ReadAsset assets_;
  std::map<std::string, Tensor> objects_;  // Null for a group.
  std::map<std::string, const LayerSpec*> by_name_;
  bool skips_numbers_ = false;
};

}  // namespace

StoredLayers AssignWeightsByPath(const LayerSpec& model, const Hdf5Objects& file, ReadAsset assets) {
  PathAssigner assigner(file, assets);
  assigner.Assign(model, "");
  return std::move(assigner.layers);
}

}  // namespace tensorctl::keras
