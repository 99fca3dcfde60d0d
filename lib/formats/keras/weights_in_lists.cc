// An .h5 file has one list of weights for each of the outermost model's layers, and TensorFlow.js one for them all.
// The list of a nested model or a wrapper has the trainable weights of all its layers, and then the others. Names
// mostly tell whose a weight is too, but Keras goes by order, so that layers can be renamed.
#include <algorithm>
#include <iterator>
#include <set>

#include "lib/base/text.h"
#include "lib/formats/keras/weights.h"

namespace tensorctl::keras {
namespace {

using WeightList = std::vector<NamedTensor>;

const Hdf5Object* FindObject(const Hdf5Objects& file, const std::string& path) {
  const auto found = file.find(path);
  return found != file.end() ? &found->second : nullptr;
}

// A list that is too long for one attribute goes on in NAME0, NAME1 and so on.
std::vector<std::string> ListAttribute(const Hdf5Object& object, const std::string& name) {
  if (const auto whole = object.attributes.find(name); whole != object.attributes.end()) return whole->second;
  std::vector<std::string> list;
  for (int i = 0; object.attributes.contains(name + std::to_string(i)); ++i)
    std::ranges::copy(object.attributes.at(name + std::to_string(i)), std::back_inserter(list));
  return list;
}

std::string LegacyRoot(const Hdf5Objects& file) { return file.contains("model_weights") ? "model_weights" : ""; }

// The layers that have weights, in order.
std::vector<std::pair<std::string, WeightList>> ListsByLayer(const Hdf5Objects& file) {
  const std::string root = LegacyRoot(file);
  std::vector<std::pair<std::string, WeightList>> lists;
  for (const std::string& layer : ListAttribute(file.at(root), "layer_names")) {
    const std::string path = root.empty() ? layer : fmt::format("{}/{}", root, layer);
    const Hdf5Object* group = FindObject(file, path);
    Require(group != nullptr, "it lists the layer {}, but has no group {}", layer, path);
    WeightList list;
    for (const std::string& name : ListAttribute(*group, "weight_names")) {
      const Hdf5Object* dataset = FindObject(file, fmt::format("{}/{}", path, name));
      Require(dataset != nullptr && dataset->value, "{} lists the weight {}, which is not in the file", layer, name);
      list.push_back({name, dataset->value});
    }
    if (!list.empty()) lists.emplace_back(layer, std::move(list));
  }
  return lists;
}

// A model's layers, with those of the models in it in their place.
void AppendLeaves(const LayerSpec& layer, std::vector<const LayerSpec*>& leaves) {
  if (layer.kind != LayerKind::kModel) return leaves.push_back(&layer);
  for (const LayerSpec& child : layer.children) AppendLeaves(child, leaves);
}

// The last and longest run of a weight's scopes that is one of the names; "conv1/conv" is a layer's name too. Keras 1
// has no scopes, but "dense_1_W". Empty if there is none.
std::string_view OwnerIn(const std::set<std::string_view>& names, std::string_view weight) {
  const char separator = weight.find('/') != std::string_view::npos ? '/' : '_';
  for (size_t end = weight.rfind(separator); end != std::string_view::npos && end > 0;
       end = weight.rfind(separator, end - 1)) {
    for (size_t start = 0; start < end; start = std::min(weight.find('/', start), end) + 1) {
      if (const auto name = names.find(weight.substr(start, end - start)); name != names.end()) return *name;
    }
  }
  return {};
}

class ListAssigner {
 public:
  explicit ListAssigner(FindWeightKinds kinds) : kinds_(kinds) {}

  void Assign(const LayerSpec& layer, const WeightList& list) {
    if (layer.children.empty()) {
      for (const NamedTensor& weight : list) layers[&layer].weights.push_back(weight.tensor);
      return;
    }
    const std::vector<Slot> slots = SlotsOf(layer);
    const bool fits = slots.size() == list.size();
    if (layer.kind == LayerKind::kModel && AssignByName(layer, list, fits)) return;
    Require(fits || !IsCounted(layer), "{} has {} in the file, but its config needs {}", layer.name,
            Counted(std::ssize(list), "weight"), slots.size());
    if (!fits) {
      for (const Slot& slot : slots) layers[slot.layer].is_lost = true;
      return;
    }
    for (const Slot& slot : slots) layers[slot.layer].weights.resize(kinds_().at(slot.layer).size());
    for (size_t i = 0; i < slots.size(); ++i) layers[slots[i].layer].weights[slots[i].position] = list[i].tensor;
  }

  // If it `must_fit`, only where each layer then gets as many weights as it needs.
  bool AssignByName(const LayerSpec& model, const WeightList& list, bool must_fit) {
    std::vector<const LayerSpec*> leaves;
    AppendLeaves(model, leaves);
    std::set<std::string_view> names;
    for (const LayerSpec* leaf : leaves) names.insert(leaf->name);
    std::map<std::string_view, WeightList> lists;
    for (const NamedTensor& weight : list) lists[OwnerIn(names, weight.name)].push_back(weight);
    const auto fits = [&](const LayerSpec* leaf) { return SlotsOf(*leaf).size() == lists[leaf->name].size(); };
    if (lists.contains("") || (must_fit && !std::ranges::all_of(leaves, fits))) return false;
    for (const LayerSpec* leaf : leaves) Assign(*leaf, lists[leaf->name]);
    return true;
  }

  bool HasWeights(const LayerSpec& layer) const { return !SlotsOf(layer).empty(); }

  StoredLayers layers;

 private:
  struct Slot {
    const LayerSpec* layer;
    size_t position;
  };

  // Whether it could be lowered, and all that is in it.
  bool IsCounted(const LayerSpec& layer) const {
    return kinds_().contains(&layer) &&
           std::ranges::all_of(layer.children, [&](const LayerSpec& child) { return IsCounted(child); });
  }

  std::vector<Slot> SlotsOf(const LayerSpec& layer) const {
    std::vector<Slot> trainable;
    std::vector<Slot> others;
    SortSlots(layer, trainable, others);
    trainable.insert(trainable.end(), others.begin(), others.end());
    return trainable;
  }

  // A frozen layer counts its trainable weights among the others, before them.
  void SortSlots(const LayerSpec& layer, std::vector<Slot>& trainable, std::vector<Slot>& others) const {
    std::vector<Slot> own_trainable;
    std::vector<Slot> own_others;
    if (const auto own = kinds_().find(&layer); own != kinds_().end()) {
      for (size_t i = 0; i < own->second.size(); ++i)
        (own->second[i] ? own_trainable : own_others).push_back({&layer, i});
    }
    for (const LayerSpec& child : layer.children) SortSlots(child, own_trainable, own_others);
    std::ranges::copy(own_trainable, std::back_inserter(layer.is_trainable ? trainable : others));
    std::ranges::copy(own_others, std::back_inserter(others));
  }

  FindWeightKinds kinds_;
};

}  // namespace

bool HasLegacyWeights(const Hdf5Objects& file) {
  const auto& attributes = file.at(LegacyRoot(file)).attributes;
  return attributes.contains("layer_names") || attributes.contains("layer_names0");
}

// Keras 1 does not record it, but TensorFlow's names end in ":0". A weight that has no name is "param_0".
std::string BackendOfLegacyWeights(const Hdf5Objects& file) {
  if (!HasLegacyWeights(file)) return "";
  for (const auto& [layer, list] : ListsByLayer(file)) {
    if (!list[0].name.starts_with("param_")) return list[0].name.ends_with(":0") ? "tensorflow" : "theano";
  }
  return "";
}

StoredLayers AssignLegacyWeights(const LayerSpec& model, const Hdf5Objects& file, FindWeightKinds kinds) {
  const auto lists = ListsByLayer(file);
  std::map<std::string_view, const LayerSpec*> by_name;
  for (const LayerSpec& layer : model.children) by_name[layer.name] = &layer;
  ListAssigner assigner(kinds);
  std::vector<const LayerSpec*> owners;
  if (std::ranges::all_of(lists, [&](const auto& list) { return by_name.contains(list.first); })) {
    for (const auto& [name, list] : lists) owners.push_back(by_name[name]);
  } else {
    for (const LayerSpec& layer : model.children) {
      if (assigner.HasWeights(layer)) owners.push_back(&layer);
    }
    Require(owners.size() == lists.size(), "the weights are of another model: they are for {}, and this one has {}",
            Counted(std::ssize(lists), "layer"), owners.size());
  }
  for (size_t i = 0; i < lists.size(); ++i) {
    // A Sequential model lists a layer as often as it calls it.
    for (const LayerSpec& layer : model.children) {
      const bool is_same = &layer == owners[i] || (layer.name == owners[i]->name && layer.name == lists[i].first);
      if (is_same && !assigner.layers.contains(&layer)) assigner.Assign(layer, lists[i].second);
    }
  }
  return std::move(assigner.layers);
}

StoredLayers AssignWeightsByName(const LayerSpec& model, const std::vector<NamedTensor>& weights,
                                 FindWeightKinds kinds) {
  ListAssigner assigner(kinds);
  Require(assigner.AssignByName(model, weights, false), "a weight in its manifest has the name of none of its layers");
  return std::move(assigner.layers);
}

}  // namespace tensorctl::keras
