#include "lib/convert/saved_order.h"

#include <algorithm>
#include <set>

#include "lib/analysis/node_index.h"
#include "lib/convert/node_editor.h"
#include "lib/ops/handles.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

std::map<std::string, std::string> UnorderedKeysByName(const Model& model) {
  std::map<std::string, std::string> keys;
  for (const SavedVariable& variable : model.variables) {
    if (variable.key.starts_with("_all_variables/")) keys[variable.name] = variable.key;
  }
  return keys;
}

}  // namespace

Graph WithoutSaver(const Model& model) {
  Graph graph = model.graph;
  const Node* restore = NodeIndex(model.graph.nodes).Find(model.restore_op);
  if (restore == nullptr || restore->inputs.empty() || !Is(*restore, OpRole::kCall)) return graph;
  const auto takes_file_name = [&](const Node& node) {
    return !node.inputs.empty() && node.inputs[0] == restore->inputs[0];
  };
  std::set<std::string> functions;
  std::set<std::string_view> only_saved;
  for (const Node& node : model.graph.nodes) {
    if (!takes_file_name(node)) continue;
    ForEachCallee(node, [&](const std::string& name) { functions.insert(name); });
    for (const std::string& input : node.inputs) only_saved.insert(ParseInput(input).node);
  }
  for (const Node& node : model.graph.nodes) {
    if (takes_file_name(node)) continue;
    for (const std::string& input : node.inputs) only_saved.erase(ParseInput(input).node);
  }
  std::erase_if(graph.nodes, [&](const Node& node) {
    return takes_file_name(node) || (Is(node, ops::kConst) && only_saved.contains(node.name));
  });
  std::erase_if(graph.functions, [&](const Function& function) { return functions.contains(function.name); });
  return graph;
}

std::map<std::string, std::string> ReorderedKeys(const Model& model, const Model& other) {
  const std::map<std::string, std::string> ours = UnorderedKeysByName(model);
  const std::map<std::string, std::string> theirs = UnorderedKeysByName(other);
  std::map<std::string, std::string> keys;
  for (const auto& [name, key] : ours) {
    // One that only this side has must not be taken for whichever is in its place on the other.
    keys[key] = theirs.contains(name) ? theirs.at(name) : theirs.empty() ? key : key + " (B)";
  }
  return keys;
}

}  // namespace tensorctl
