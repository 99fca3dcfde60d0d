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

bool SetsState(const Node& node) { return node.op == "Assign" || node.op == "AssignVariableOp" || FillsTable(node); }

}  // namespace

bool FillsTable(const Node& node) {
  return node.op.starts_with("InitializeTable") || node.op.starts_with("LookupTableImport");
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
  const std::vector<bool> is_needed = NodeIndex(nodes).Ancestors(roots);
  std::vector<Node> kept;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (is_needed[i]) kept.push_back(std::move(nodes[i]));
  }
  nodes = std::move(kept);
  PruneFunctions(model.graph);

  const NodeIndex index(nodes);
  DropLostColocations(model.graph, index);
  const auto is_lost = [&](const std::string& name) { return index.Find(name) == nullptr; };
  for (Signature& signature : model.signatures) {
    std::erase_if(signature.inputs, [&](const Signature::Entry& entry) { return is_lost(entry.tensor); });
    std::erase_if(signature.outputs, [&](const Signature::Entry& entry) { return is_lost(entry.tensor); });
  }
  std::erase_if(model.signatures, [](const Signature& signature) { return signature.outputs.empty(); });
  std::erase_if(model.init_ops, is_lost);
  std::erase_if(model.assets, [&](const auto& asset) { return is_lost(asset.first); });
  if (is_lost(model.restore_op)) model.restore_op.clear();
}

std::vector<std::string> WithInitializers(const Model& model, std::vector<std::string> roots) {
  const std::vector<Node>& nodes = model.graph.nodes;
  const NodeIndex index(nodes);
  // A restore op stays even with no checkpoint, so that the variable is still known to need one.
  const auto is_update = [&](const Node& setter) {
    const std::vector<bool> sources = index.Ancestors(std::span(&setter.name, 1));
    bool is_fed = false;
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (sources[i] && nodes[i].op.starts_with("Restore")) return false;
      is_fed = is_fed || (sources[i] && IsPlaceholder(nodes[i]));
    }
    return is_fed;
  };
  roots.insert(roots.end(), model.init_ops.begin(), model.init_ops.end());
  std::vector<bool> is_decided(nodes.size());
  for (size_t count = 0; count != roots.size();) {  // An initializer may read other state.
    count = roots.size();
    const std::vector<bool> is_needed = index.Ancestors(roots);
    std::set<std::string> state;
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (is_needed[i]) state.insert(StateHeldBy(nodes[i]));
    }
    state.erase("");
    for (size_t i = 0; i < nodes.size(); ++i) {
      const Node* holder = SetsState(nodes[i]) && !nodes[i].inputs.empty() ? index.Find(nodes[i].inputs[0]) : nullptr;
      if (is_decided[i] || holder == nullptr || !state.contains(StateHeldBy(*holder))) continue;
      is_decided[i] = true;
      if (!is_update(nodes[i])) roots.push_back(nodes[i].name);
    }
  }
  return roots;
}

}  // namespace tensorctl
