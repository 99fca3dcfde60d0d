#include <algorithm>
#include <utility>

#include "lib/analysis/node_index.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"
#include "lib/ops/handles.h"
#include "lib/ops/unsupported.h"

namespace tensorctl {
namespace {

class RenamedCheckpoint : public Checkpoint {
 public:
  RenamedCheckpoint(std::shared_ptr<const Checkpoint> original, const ScopeRename& rename)
      : original_(std::move(original)) {
    for (const auto& [key, entry] : original_->entries()) {
      const std::string renamed = rename.Apply(key);
      Require(entries_.emplace(renamed, entry).second, "the rename gives the checkpoint two keys {}", renamed);
      original_keys_[renamed] = key;
    }
  }

  const std::string& path() const override { return original_->path(); }
  const Entries& entries() const override { return entries_; }
  Tensor Read(std::string_view key, std::string_view slice) const override {
    const auto found = original_keys_.find(key);
    Require(found != original_keys_.end(), "the checkpoint {} has no {}", path(), key);
    return original_->Read(found->second, slice);
  }

 private:
  std::shared_ptr<const Checkpoint> original_;
  Entries entries_;
  std::map<std::string, std::string, std::less<>> original_keys_;
};

// The constants that tell save and restore ops their keys.
void RenameKeys(NodeEditor& editor, const ScopeRename& rename) {
  std::set<Node*> lists;
  for (const Node* node : editor.Ordered()) {
    const bool has_keys =
        (IsUnsupportedOpFor(OpPurpose::kSave, node->op) || Is(*node, OpRole::kRestore)) && node->inputs.size() > 1;
    if (Node* list = has_keys ? editor.Find(node->inputs[1]) : nullptr) lists.insert(list);
  }
  for (Node* list : lists) {
    if (!Is(*list, ops::kConst) || TypeOf(*list, "dtype") != DType::kString) continue;
    Tensor keys = list->attrs.ConstantValue("value").ToTensor().Clone();
    for (std::string& key : keys.mutable_values<std::string>()) key = rename.Apply(key);
    editor.ReplaceWithConstant(*list, keys);
  }
}

void RenameNode(Node& node, const ScopeRename& rename) {
  constexpr std::string_view kColocation = "loc:@";
  node.name = rename.Apply(node.name);
  for (std::string& input : node.inputs) input = rename.Apply(input);
  if (node.attrs.FindAs<AttrList>("_class") == nullptr) return;
  std::vector<std::string> groups = node.attrs.Strings("_class");
  for (std::string& group : groups) {
    if (group.starts_with(kColocation))
      group = std::string(kColocation) + rename.Apply(group.substr(kColocation.size()));
  }
  node.attrs.Set("_class", Attr::ListOf(groups));
}

}  // namespace

std::string ScopeRename::Apply(std::string_view name) const {
  if (IsControl(name)) return '^' + Apply(name.substr(1));
  if (from.empty()) return fmt::format("{}/{}", to, name);
  if (!name.starts_with(from)) return std::string(name);
  const std::string_view rest = name.substr(from.size());
  if (rest.starts_with('/')) return to.empty() ? std::string(rest.substr(1)) : to + std::string(rest);
  const bool is_the_node = rest.empty() || rest.starts_with(':');
  return is_the_node && !to.empty() ? to + std::string(rest) : std::string(name);
}

void RenameScope(Model& model, const ScopeRename& rename) {
  const auto changes = [&](const std::string& name) { return rename.Apply(name) != name; };
  const bool in_checkpoint =
      model.checkpoint &&
      std::ranges::any_of(model.checkpoint->entries(), [&](const auto& entry) { return changes(entry.first); });
  Require(in_checkpoint || std::ranges::any_of(model.graph.nodes, changes, &Node::name), "it has no scope {} to rename",
          rename.from);

  EditEverywhere(model.graph, [&](NodeEditor& editor) {
    RenameKeys(editor, rename);
    for (Node* node : editor.Ordered()) {
      const auto* shared_name = node->attrs.FindAs<std::string>("shared_name");
      if (shared_name != nullptr && !shared_name->empty()) node->attrs.Set("shared_name", rename.Apply(*shared_name));
    }
  });
  std::set<std::string_view> names;
  for (Node& node : model.graph.nodes) {
    RenameNode(node, rename);
    Require(names.insert(node.name).second, "the rename gives two nodes the name {}", node.name);
  }

  for (Signature& signature : model.signatures) {
    for (Signature::Entry& entry : signature.inputs) entry.tensor = rename.Apply(entry.tensor);
    for (Signature::Entry& entry : signature.outputs) entry.tensor = rename.Apply(entry.tensor);
  }
  model.layers.clear();  // They are known by their scopes.
  for (auto& [alias, tensor] : model.aliases) tensor = rename.Apply(tensor);
  for (SavedVariable& variable : model.variables) {
    variable.key = rename.Apply(variable.key);
    for (std::string& node : variable.nodes) node = rename.Apply(node);
  }
  for (std::string& name : model.init_ops) name = rename.Apply(name);
  if (!model.restore_op.empty()) model.restore_op = rename.Apply(model.restore_op);
  std::map<std::string, std::string> assets;
  for (const auto& [tensor, path] : model.assets) assets[rename.Apply(tensor)] = path;
  model.assets = std::move(assets);
  for (auto& [tensor, quantization] : std::exchange(model.quantizations, {}))
    model.quantizations[rename.Apply(tensor)] = std::move(quantization);
  if (model.checkpoint) model.checkpoint = std::make_shared<RenamedCheckpoint>(model.checkpoint, rename);
}

}  // namespace tensorctl
