#include <algorithm>

#include "lib/analysis/node_index.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"

namespace tensorctl {
namespace {

void PruneFunctions(Graph& graph) {
  std::map<std::string, const Function*> unused;
  for (const Function& function : graph.functions) unused.emplace(function.name, &function);
  std::vector<const std::vector<Node>*> pending = {&graph.nodes};
  const auto use = [&](const std::string& name) {
    if (const auto entry = unused.extract(name)) pending.push_back(&entry.mapped()->nodes);
  };
  while (!pending.empty()) {
    const std::vector<Node>& nodes = *pending.back();
    pending.pop_back();
    for (const Node& node : nodes) {
      use(node.op);
      ForEachCallee(node, use);
    }
  }
  std::erase_if(graph.functions, [&](const Function& function) { return unused.contains(function.name); });
}

// TensorFlow refuses a node that is to be placed with one that is not there.
void DropLostColocations(Graph& graph, const NodeIndex& index) {
  constexpr std::string_view kPrefix = "loc:@";
  for (Node& node : graph.nodes) {
    const auto* groups = node.attrs.FindAs<AttrList>("_class");
    const auto is_lost = [&](const Attr& group) {
      const auto* text = group.get_if<std::string>();
      return text != nullptr && text->starts_with(kPrefix) && index.Find(text->substr(kPrefix.size())) == nullptr;
    };
    if (groups != nullptr && std::ranges::any_of(*groups, is_lost)) node.attrs.Erase("_class");
  }
}

// For each node, whether it or one before it has the role.
std::vector<bool> Follows(const std::vector<Node>& nodes, const std::vector<std::vector<int>>& users, OpRole role) {
  std::vector<bool> follows(nodes.size());
  std::vector<int> pending;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (Is(nodes[i], role)) pending.push_back(i);
  }
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    if (!follows[node]) pending.insert(pending.end(), users[node].begin(), users[node].end());
    follows[node] = true;
  }
  return follows;
}

// By the state that they set. An assignment that needs a feed is an update; a restore op stays even with no
// checkpoint, so that the variable is still known to need one.
std::multimap<std::string, int> FindInitializers(const std::vector<Node>& nodes, const NodeIndex& index) {
  std::vector<std::vector<int>> users(nodes.size());
  for (int i = 0; i < std::ssize(nodes); ++i) {
    for (const std::string& input : nodes[i].inputs) {
      if (const int source = index.IndexOf(input); source >= 0) users[source].push_back(i);
    }
  }
  const std::vector<bool> is_fed = Follows(nodes, users, OpRole::kPlaceholder);
  const std::vector<bool> is_restored = Follows(nodes, users, OpRole::kRestore);
  std::multimap<std::string, int> initializers;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (!Is(nodes[i], OpRole::kAssign, OpRole::kFillTable) || nodes[i].inputs.empty() || (is_fed[i] && !is_restored[i]))
      continue;
    if (const Node* holder = index.Find(nodes[i].inputs[0])) initializers.emplace(StateHeldBy(*holder), i);
  }
  initializers.erase("");
  return initializers;
}

}  // namespace

std::string StateHeldBy(const Node& node) {
  const OpDef* op = OpOf(node);
  return op != nullptr && op->holds_state() ? ResourceName({node.name, op, node.attrs}) : "";
}

std::string CutAt(Graph& graph, const std::string& tensor, const TensorInfo& info) {
  Require(info.dtype != DType::kUnknown, "the dtype of {} is not known, so it cannot be made an input", tensor);
  const TensorName name = TensorName::Parse(tensor);
  const auto uses_other_output = [&](const Node& user) {
    return std::ranges::any_of(user.inputs, [&](const std::string& input) {
      const TensorName used = TensorName::Parse(input);
      return used.node == name.node && used.output > 0;
    });
  };
  const bool is_whole_node = name.output == 0 && std::ranges::none_of(graph.nodes, uses_other_output);
  const AttrMap attrs = {{"dtype", info.dtype}, {"shape", info.shape}};
  NodeEditor editor(graph);
  if (is_whole_node) {
    Node& node = *editor.Find(tensor);
    node = {node.name, "Placeholder", {}, attrs};
    return tensor;
  }
  const std::string placeholder =
      editor.Add(fmt::format("{}/input_{}", name.node, name.output), "Placeholder", {}, attrs);
  editor.Redirect(tensor, placeholder);
  return placeholder + ":0";
}

void Prune(Model& model, std::span<const std::string> roots) {
  std::vector<Node>& nodes = model.graph.nodes;
  KeepNodes(nodes, NodeIndex(nodes).Ancestors(roots));
  PruneFunctions(model.graph);

  const NodeIndex index(nodes);
  DropLostColocations(model.graph, index);
  const auto is_lost = [&](const std::string& name) { return index.OwnerOf(name) < 0; };
  for (Signature& signature : model.signatures) {
    std::erase_if(signature.inputs, [&](const Signature::Entry& entry) { return is_lost(entry.tensor); });
    std::erase_if(signature.outputs, [&](const Signature::Entry& entry) { return is_lost(entry.tensor); });
  }
  std::erase_if(model.signatures, [](const Signature& signature) { return signature.outputs.empty(); });
  std::erase_if(model.init_ops, is_lost);
  std::erase_if(model.assets, [&](const auto& asset) { return is_lost(asset.first); });
  std::erase_if(model.aliases, [&](const auto& alias) { return is_lost(alias.second); });
  for (SavedVariable& variable : model.variables) std::erase_if(variable.nodes, is_lost);
  std::erase_if(model.variables, [](const SavedVariable& variable) { return variable.nodes.empty(); });
  if (is_lost(model.restore_op)) model.restore_op.clear();
}

std::vector<std::string> InitializersFor(const Model& model, std::span<const std::string> roots) {
  const std::vector<Node>& nodes = model.graph.nodes;
  const NodeIndex index(nodes);
  std::multimap<std::string, int> unused = FindInitializers(nodes, index);
  std::vector<int> pending;
  for (const std::span<const std::string> names : {roots, std::span(model.init_ops)}) {
    for (const std::string& name : names) pending.push_back(index.OwnerOf(name));
  }
  std::set<int> used;
  std::vector<bool> is_needed(nodes.size());
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    if (node < 0 || is_needed[node]) continue;
    is_needed[node] = true;
    for (const std::string& input : nodes[node].inputs) pending.push_back(index.IndexOf(input));
    // An initializer may read other state.
    const std::string state = StateHeldBy(nodes[node]);
    while (const auto initializer = unused.extract(state)) pending.push_back(*used.insert(initializer.mapped()).first);
  }
  std::vector<std::string> names = model.init_ops;
  for (int node : used) names.push_back(nodes[node].name);
  return names;
}

}  // namespace tensorctl
