#include "lib/analysis/layers.h"

#include <algorithm>
#include <set>

#include "lib/analysis/parameters.h"
#include "lib/base/text.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

// Without the "_2" that makes a name unique.
std::string_view WithoutOrdinal(std::string_view name) {
  const size_t mark = name.rfind('_');
  return mark != std::string_view::npos && ParseInteger(name.substr(mark + 1)) ? name.substr(0, mark) : name;
}

// With its "/"; empty if the path has no scope.
std::string_view FirstScope(std::string_view path) { return path.substr(0, path.find('/') + 1); }

// The one scope that applies all the weights, if it is made of layers itself. A wrapper's own scopes may be beside it.
std::string FindModelScope(std::span<const std::string> paths, std::span<const int64_t> parameters) {
  std::set<std::string_view> scopes;
  std::set<std::string_view> weighted;
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::string_view scope = FirstScope(paths[i]);
    if (scope.empty()) continue;
    scopes.insert(scope);
    if (parameters[i] > 0) weighted.insert(scope);
  }
  if (weighted.size() != 1) return "";
  const std::string_view model = *weighted.begin();
  std::set<std::string_view> parts;
  for (const std::string_view path : paths) {
    if (path.starts_with(model)) parts.insert(FirstScope(path.substr(model.size())));
  }
  parts.erase("");
  return parts.size() >= (scopes.size() == 1 ? 1U : 2U) ? std::string(model) : "";
}

}  // namespace

bool IsCallScope(std::string_view part) {
  const OpDef* op = FindOp(WithoutOrdinal(part));
  return op != nullptr && op->Is(OpRole::kCall);
}

bool IsInsideCall(std::string_view path) {
  const size_t slash = path.find('/');
  return slash != std::string_view::npos && IsCallScope(path.substr(0, slash));
}

std::string WithoutCalls(std::string_view path) {
  std::string plain;
  for (std::string_view scope = FirstScope(path); !scope.empty(); scope = FirstScope(path)) {
    if (!IsCallScope(scope.substr(0, scope.size() - 1))) plain += scope;
    path.remove_prefix(scope.size());
  }
  return plain.append(path);
}

Layers::Layers(const Flow& flow, std::span<const ListedLayer> listed) : are_listed_(!listed.empty()) {
  if (are_listed_) {
    TakeListed(flow, listed);
    return;
  }
  if (std::ranges::none_of(flow.nodes, IsInsideCall, &FlowNode::name)) return;
  const std::vector<bool> depends = DependsOnInputs(flow);
  const std::vector<int64_t> parameters = ParametersByUser(flow, depends);
  std::vector<std::string> paths(flow.nodes.size());
  for (size_t i = 0; i < paths.size(); ++i) {
    if (depends[i] && !flow.nodes[i].inputs.empty()) paths[i] = WithoutCalls(flow.nodes[i].name);
  }
  model_ = FindModelScope(paths, parameters);

  std::map<std::string_view, Layer> found;
  for (int i = 0; i < std::ssize(paths); ++i) {
    const std::string_view scope = ScopeOf(paths[i]);
    if (scope.empty()) continue;
    found[scope].nodes.push_back(i);
    found[scope].parameters += parameters[i];
  }
  if (std::ranges::none_of(found, [](const auto& entry) { return entry.second.parameters > 0; })) return;
  for (auto& [scope, layer] : found) layers_.emplace_back(std::move(layer)).name = scope;
  KeepTrueLayersInOrder(flow, paths);
  for (int i = 0; i < std::ssize(layers_); ++i) by_scope_[layers_[i].name] = i;
  RestoreNames(flow);
}

void Layers::TakeListed(const Flow& flow, std::span<const ListedLayer> listed) {
  for (const ListedLayer& layer : listed) {
    by_scope_[layer.name] = static_cast<int>(layers_.size());
    layers_.push_back({.name = layer.name, .parameters = layer.parameters});
  }
  const std::vector<bool> depends = DependsOnInputs(flow);
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    if (const int layer = IndexOf(flow.nodes[i].name); layer >= 0 && depends[i]) layers_[layer].nodes.push_back(i);
  }
  std::erase_if(layers_, [](const Layer& layer) { return layer.nodes.empty(); });
  by_scope_.clear();
  for (int i = 0; i < std::ssize(layers_); ++i) by_scope_[layers_[i].name] = i;
}

// An op has a scope for its arguments, as in "Reshape/shape", and an assertion has one with no result.
void Layers::KeepTrueLayersInOrder(const Flow& flow, std::span<const std::string> paths) {
  const std::set<std::string_view> nodes(paths.begin(), paths.end());
  const std::vector<std::vector<Port>> results = ResultsOf(flow, layers_);
  std::map<int, Layer> by_first_result;
  for (size_t i = 0; i < layers_.size(); ++i) {
    Layer& layer = layers_[i];
    const bool is_of_op = results[i].empty() || nodes.contains(model_ + layer.name) || nodes.contains(layer.name);
    const int first_result = results[i].empty() ? layer.nodes.back() : results[i].front().node;
    if (layer.parameters > 0 || !is_of_op) by_first_result[first_result] = std::move(layer);
  }
  layers_.clear();
  for (auto& [node, layer] : by_first_result) layers_.push_back(std::move(layer));
}

// Some releases of Keras 3 enter each scope twice, so the layer "dense" has the scope "dense_1". Its weights
// do not have that suffix.
void Layers::RestoreNames(const Flow& flow) {
  if (std::ranges::any_of(layers_, [](const Layer& layer) { return WithoutOrdinal(layer.name) == layer.name; })) return;
  std::set<std::string_view> in_weights;
  for (const FlowNode& node : flow.nodes) {
    if (node.origin.call || !node.Is(OpRole::kVariable, ops::kConst)) continue;
    for (const std::string_view part : SplitText(node.name, '/')) in_weights.insert(part);
  }
  std::set<std::string_view> scopes;  // Of the layers and inside them, since a sub-model's weights may lack its name.
  for (const Layer& layer : layers_) {
    for (const int node : layer.nodes) {
      const std::vector<std::string_view> parts = SplitText(flow.nodes[node].name, '/');
      scopes.insert(parts.begin(), parts.end() - 1);
    }
  }
  int votes = 0;
  for (const std::string_view scope : scopes)
    votes +=
        static_cast<int>(in_weights.contains(WithoutOrdinal(scope))) - static_cast<int>(in_weights.contains(scope));
  if (votes <= 0) return;
  // A layer that is called again keeps the scope of that call as its name, unless another layer has that name.
  std::set<std::string> plain_names;
  for (const Layer& layer : layers_) plain_names.emplace(WithoutOrdinal(layer.name));
  std::set<std::string> taken;
  for (Layer& layer : layers_) {
    std::string plain(WithoutOrdinal(layer.name));
    if (taken.insert(plain).second) {
      layer.name = std::move(plain);
    } else if (plain_names.contains(layer.name)) {
      layer.name.insert(0, model_);
    }
  }
}

std::string_view Layers::ScopeOf(std::string_view plain_path) const {
  if (are_listed_) {  // A listed name may have a "/" of its own, and is also that of the layer's last node.
    while (!plain_path.empty() && !by_scope_.contains(plain_path))
      plain_path = plain_path.substr(0, plain_path.find('/') != std::string_view::npos ? plain_path.rfind('/') : 0);
    return plain_path;
  }
  if (plain_path.starts_with(model_)) plain_path.remove_prefix(model_.size());
  const size_t end = plain_path.find('/');
  return end != std::string_view::npos ? plain_path.substr(0, end) : std::string_view();
}

int Layers::IndexOf(std::string_view path) const {
  const auto found = by_scope_.find(ScopeOf(WithoutCalls(path)));
  return found != by_scope_.end() ? found->second : -1;
}

std::string Layers::ShortPath(std::string_view path) const {
  std::string plain = WithoutCalls(path);
  if (are_listed_) return plain;
  if (plain.starts_with(model_)) plain.erase(0, model_.size());
  const int layer = IndexOf(path);
  return layer >= 0 ? plain.replace(0, plain.find('/'), layers_[layer].name) : plain;
}

std::vector<std::vector<Port>> ResultsOf(const Flow& flow, std::span<const Layer> groups) {
  std::vector<int> group_of(flow.nodes.size(), -1);
  for (int group = 0; group < std::ssize(groups); ++group) {
    for (const int node : groups[group].nodes) group_of[node] = group;
  }
  std::set<Port> leaving(flow.outputs.begin(), flow.outputs.end());
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    for (const Port port : flow.nodes[i].inputs) {
      if (group_of[port.node] != group_of[i]) leaving.insert(port);
    }
  }
  std::vector<std::vector<Port>> results(groups.size());
  for (const Port port : leaving) {
    if (group_of[port.node] >= 0) results[group_of[port.node]].push_back(port);
  }
  const auto is_mask = [&](Port port) { return flow.info(port).dtype == DType::kBool; };
  for (std::vector<Port>& ports : results) {
    if (!std::ranges::all_of(ports, is_mask)) std::erase_if(ports, is_mask);
  }
  return results;
}

}  // namespace tensorctl
