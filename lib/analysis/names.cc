#include "lib/analysis/names.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include "lib/analysis/flow_stages.h"
#include "lib/analysis/inner_names.h"
#include "lib/analysis/real_outputs.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

// Levenshtein's, blind to case.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t change = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j - 1])) ? 0 : 1;
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + change}));
    }
  }
  return row.back();
}

bool HasScopeBefore(std::string_view longer, std::string_view name) {
  return longer.size() > name.size() && longer.ends_with(name) && longer[longer.size() - name.size() - 1] == '/';
}

std::string SignatureKeys(const Model& model) {
  std::vector<std::string> keys;
  keys.reserve(model.signatures.size());
  for (const Signature& signature : model.signatures) keys.push_back(signature.key);
  return JoinNames(keys);
}

// The nodes in a scope that nothing else in it uses: what someone who names a layer is after.
std::vector<std::string> ResultsOfScope(const Graph& graph, const NodeIndex& index, std::string_view name) {
  const std::string scope = std::string(name) + (name.ends_with('/') ? "" : "/");
  std::vector<bool> is_used(graph.nodes.size() + 1);
  for (const Node& node : graph.nodes) {
    if (!node.name.starts_with(scope)) continue;
    for (const std::string& input : node.inputs) is_used[index.IndexOf(input) + 1] = true;
  }
  std::vector<std::string> results;
  std::vector<std::string> others;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.name.starts_with(scope)) (is_used[i + 1] || IsHousekeeping(node) ? others : results).push_back(node.name);
  }
  results.insert(results.end(), others.rbegin(), others.rend());
  return results;
}

}  // namespace

std::vector<std::string> NearestNames(std::string_view name, std::span<const std::string_view> candidates,
                                      size_t most) {
  const size_t limit = std::max<size_t>(name.size() / 3, 1);
  std::vector<std::pair<size_t, std::string_view>> near;
  for (std::string_view candidate : candidates) {
    if (HasScopeBefore(candidate, name) || HasScopeBefore(name, candidate)) {
      near.emplace_back(1, candidate);
    } else if (candidate.size() <= name.size() + limit && name.size() <= candidate.size() + limit) {
      if (const size_t distance = EditDistance(name, candidate); distance <= limit)
        near.emplace_back(distance, candidate);
    }
  }
  std::ranges::sort(near);
  near.erase(std::unique(near.begin(), near.end()), near.end());
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(near.size(), most); ++i) names.emplace_back(near[i].second);
  return names;
}

std::vector<std::string> TensorsOf(std::span<const Endpoint> endpoints) {
  std::vector<std::string> tensors;
  for (const Endpoint& endpoint : endpoints) tensors.push_back(endpoint.tensor);
  return tensors;
}

Names::Names(const Model& model, std::string_view signature_key) : model_(model), nodes_(model.graph.nodes) {
  const std::string_view key = signature_key.empty() ? "serving_default" : signature_key;
  for (const Signature& signature : model.signatures) {
    if (signature.key == key || (signature_key.empty() && model.signatures.size() == 1)) signature_ = &signature;
  }
  if (signature_ == nullptr && !signature_key.empty()) {
    Fail("it has no signature {}; it has {}{}", key, model.signatures.empty() ? "none" : SignatureKeys(model),
         model.functions.empty() ? "" : ", and the functions " + JoinNames(model.functions));
  }
}

Endpoint Names::Input(std::string_view name) const {
  return signature_ != nullptr ? Resolve(name, signature_->inputs) : Resolve(name, {});
}

Endpoint Names::Output(std::string_view name) const {
  return signature_ != nullptr ? Resolve(name, signature_->outputs) : Resolve(name, {});
}

std::string Names::NodeName(std::string_view name) const {
  const Node* node = nodes_.Find(name);
  if (node == nullptr) FailUnknown(name, {});
  return node->name;
}

Origin Names::AnyNode(std::string_view name) const {
  if (const Node* node = nodes_.Find(name)) return {node};
  if (const std::optional<Origin> origin = inner().FindNode(TensorName::Parse(name).node)) return *origin;
  const std::string tensor = Resolve(name, {}).tensor;  // Of a variable or a layer.
  if (const Node* node = nodes_.Find(tensor)) return {node};
  const std::optional<Origin> origin = inner().FindNode(TensorName::Parse(tensor).node);
  if (!origin) FailUnknown(name, {});
  return *origin;
}

const InnerNames& Names::inner() const {
  if (inner_) return *inner_;
  std::vector<std::string> outputs;
  if (signature_ != nullptr) {
    for (const Signature::Entry& entry : signature_->outputs) outputs.push_back(entry.tensor);
  } else if (!model_.graph.functions.empty() || std::ranges::any_of(model_.graph.nodes, IsInsideCall, &Node::name)) {
    outputs = RealOutputs(model_.graph, nodes_);
  }
  inner_ = std::make_shared<InnerNames>(model_.graph, nodes_, std::move(outputs));
  return *inner_;
}

Endpoint Names::Resolve(std::string_view name, std::span<const Signature::Entry> keys) const {
  const auto entry = std::ranges::find(keys, name, &Signature::Entry::key);
  if (entry != keys.end()) return {std::string(name), ToString(TensorName::Parse(entry->tensor))};
  auto alias = model_.aliases.find(name);
  if (alias != model_.aliases.end()) return {std::string(name), alias->second};
  if (nodes_.Find(name) != nullptr && !name.starts_with('^'))
    return {std::string(name), ToString(TensorName::Parse(name))};
  alias = model_.aliases.find(name.ends_with(":0") ? std::string(name, 0, name.size() - 2) : std::string(name) + ":0");
  if (alias != model_.aliases.end()) return {std::string(name), alias->second};
  std::optional<std::string> tensor = name.starts_with('^') ? std::nullopt : inner().FindTensor(name);
  if (!tensor) FailUnknown(name, keys);
  return {std::string(name), std::move(*tensor)};
}

void Names::FailUnknown(std::string_view name, std::span<const Signature::Entry> keys) const {
  const std::string_view node = TensorName::Parse(name).node;
  const std::vector<std::string> inside = ResultsOfScope(model_.graph, nodes_, node);
  if (!inside.empty()) Fail("{} is a scope, not a node; it holds {}", node, JoinNames(inside, 8));

  std::vector<std::string> key_names;
  for (const Signature::Entry& entry : keys) key_names.push_back(entry.key);
  std::vector<std::string_view> candidates(key_names.begin(), key_names.end());
  for (const auto& [alias, tensor] : model_.aliases) candidates.push_back(alias);
  for (const Node& other : model_.graph.nodes) candidates.push_back(other.name);
  const std::vector<std::string> inner_names = inner().NamesLike(node);
  candidates.insert(candidates.end(), inner_names.begin(), inner_names.end());
  std::erase(candidates, node);  // As when --init is given one of those.
  const std::vector<std::string> nearest = NearestNames(node, candidates);

  std::vector<std::string> hints;
  if (!keys.empty()) hints.push_back(fmt::format("signature {} has {}", signature_->key, JoinNames(key_names)));
  for (const Signature& other : model_.signatures) {
    const auto has_it = [&](const auto& entries) { return std::ranges::count(entries, name, &Signature::Entry::key); };
    if (signature_ != nullptr && other.key != signature_->key && (has_it(other.inputs) || has_it(other.outputs)))
      hints.push_back(fmt::format("with --signature {} there is one of that name", other.key));
  }
  if (signature_ == nullptr && !model_.signatures.empty()) {
    hints.push_back("to use a signature's keys, pick one with --signature: " + SignatureKeys(model_));
  } else if (nearest.empty() && hints.empty()) {
    std::vector<std::string> inputs;
    for (const Node& other : model_.graph.nodes) {
      if (IsPlaceholder(other)) inputs.push_back(other.name);
    }
    if (!inputs.empty()) hints.push_back("its inputs are " + JoinNames(inputs));
    hints.push_back("its outputs are " + JoinNames(RealOutputs(model_.graph, nodes_)));
  }
  std::vector<std::string> layers;
  for (const Layer& layer : inner().layers()) layers.push_back(layer.name);
  if (nearest.empty() && !layers.empty()) hints.push_back("its layers are " + JoinNames(layers, 8));
  const std::string guess = nearest.empty() ? "" : fmt::format("; did you mean {}?", JoinNames(nearest));
  throw Error(ErrorKind::kBadInput, fmt::format("it has nothing named {}{}", name, guess), hints);
}

std::vector<Endpoint> Names::Outputs(std::span<const std::string> names) const {
  std::vector<Endpoint> outputs;
  for (const std::string& name : names) {
    if (std::ranges::find(outputs, name, &Endpoint::name) == outputs.end()) outputs.push_back(Output(name));
  }
  if (!names.empty()) return outputs;

  if (signature_ != nullptr) {
    for (const Signature::Entry& entry : signature_->outputs) outputs.push_back(Output(entry.key));
  } else {
    Require(model_.signatures.empty(), "it has several signatures; pick one with --signature: {}",
            SignatureKeys(model_));
    Require(model_.functions.empty(), "it has no signature; pick one of its functions with --signature: {}",
            JoinNames(model_.functions));
    for (const std::string& tensor : RealOutputs(model_.graph, nodes_)) outputs.push_back({tensor, tensor});
  }
  return outputs;
}

std::vector<bool> Names::NeededNodes(std::span<const std::string> outputs, std::span<const std::string> given) const {
  const auto is_inner = [&](const std::string& tensor) { return nodes_.IsInner(tensor); };
  if (std::ranges::none_of(outputs, is_inner) && std::ranges::none_of(given, is_inner) &&
      std::ranges::none_of(given, IsInsideCall))
    return nodes_.Ancestors(outputs, given);
  // A part of a function need not use all its arguments.
  Findings reported_later;
  const Flow flow =
      ExpandGraph(model_.graph, {{given.begin(), given.end()}, {outputs.begin(), outputs.end()}}, reported_later);
  std::vector<bool> needed(model_.graph.nodes.size());
  for (const FlowNode& node : flow.nodes) {
    if (node.origin.node != nullptr && !node.Is(ops::kInput))
      needed[node.origin.Outermost() - model_.graph.nodes.data()] = true;
  }
  return needed;
}

std::vector<Endpoint> Names::NeededInputs(std::span<const Endpoint> outputs, std::span<const Endpoint> given) const {
  const std::vector<bool> needed = NeededNodes(TensorsOf(outputs), TensorsOf(given));
  std::vector<Endpoint> inputs;
  for (size_t i = 0; i < needed.size(); ++i) {
    const Node& node = model_.graph.nodes[i];
    if (!needed[i] || !IsPlaceholder(node) || model_.assets.contains(node.name + ":0")) continue;
    Endpoint& input = inputs.emplace_back(Endpoint{node.name + ":0", node.name + ":0"});
    if (signature_ == nullptr) continue;
    for (const Signature::Entry& entry : signature_->inputs) {
      if (TensorName::Parse(entry.tensor).node == node.name) input.name = entry.key;
    }
  }
  return inputs;
}

}  // namespace tensorctl
