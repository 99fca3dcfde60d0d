// The saver's restore function ties nodes to keys, and the object graph ties keys to names. The two can disagree on the
// node: for a Keras 3 weight the saver may restore only a stand-in, while the functions capture the weight itself.
// TensorFlow's own loader goes by the objects, so here both nodes get the value.
#include "lib/formats/proto/saved_variables.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "lib/analysis/node_index.h"
#include "lib/codecs/wire.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

enum SavedVariableField { kGivenName = 6 };

// Of "node:output:1", or of an argument's name.
std::string_view ProducerOf(std::string_view input) { return input.substr(0, input.find(':')); }

// Null unless the node is a constant that has such a string.
const std::string* StringOf(const Node* node, int64_t index) {
  if (node == nullptr || !Is(*node, ops::kConst)) return nullptr;
  const auto* value = node->attrs.FindAs<std::shared_ptr<const Constant>>("value");
  if (value == nullptr || (*value)->dtype != DType::kString || !(*value)->elements || index < 0) return nullptr;
  static const std::string kEmpty;
  const Tensor& strings = (*value)->elements;
  return strings.size() == 0 ? &kEmpty : &strings.data<std::string>()[std::min(index, strings.size() - 1)];
}

class VariableFinder {
 public:
  VariableFinder(const ObjectGraph& objects, Model& model)
      : objects_(objects), model_(model), index_(model.graph.nodes) {}

  void Run() {
    FindRestored();
    FindCaptured();
    FindCopies();
    TellNamesApart();
    for (const SavedVariable& variable : model_.variables) {
      // A node of that name wins, unless it is one that the exporter left behind with no value.
      const Node* node = index_.Find(variable.name);
      const bool is_free = node == nullptr || (Is(*node, ops::kVarHandleOp) && !by_node_.contains(node->name));
      if (is_free && !variable.is_copy) model_.aliases.emplace(variable.name, variable.nodes.back() + ":0");
    }
  }

 private:
  void Add(const std::string& key, std::string_view tensor) {
    const Node* node = index_.Find(tensor);
    if (node == nullptr || !Is(*node, ops::kVarHandleOp) || by_node_.contains(node->name)) return;
    const auto [entry, is_new] = by_key_.try_emplace(key, model_.variables.size());
    if (is_new) model_.variables.push_back({node->name, key});
    model_.variables[entry->second].nodes.push_back(node->name);
    by_node_[node->name] = entry->second;
  }

  // AssignVariableOp(argument, Identity(RestoreV2:tensors:k)), for a variable that is saved whole.
  void FindRestored() {
    const Node* call = index_.Find(model_.restore_op);
    const auto* name = call != nullptr && Is(*call, OpRole::kCall) ? call->attrs.FindAs<FunctionName>("f") : nullptr;
    if (name == nullptr) return;
    const auto function = std::ranges::find(model_.graph.functions, name->name, &Function::name);
    if (function == model_.graph.functions.end() || call->inputs.size() < function->inputs.size()) return;
    std::unordered_map<std::string_view, std::string_view> passed;
    for (size_t i = 0; i < function->inputs.size(); ++i) passed[function->inputs[i].name] = call->inputs[i];
    const NodeIndex body(function->nodes);
    for (const Node& node : function->nodes) {
      if (node.inputs.size() < 2 || !Is(node, ops::kAssignVariableOp) || !passed.contains(node.inputs[0])) continue;
      const Node* copy = body.Find(ProducerOf(node.inputs[1]));
      const bool is_copied = copy != nullptr && Is(*copy, ops::kIdentity) && !copy->inputs.empty();
      const std::string& value = is_copied ? copy->inputs[0] : node.inputs[1];
      const Node* restore = body.Find(ProducerOf(value));
      if (restore == nullptr || !Is(*restore, ops::kRestoreV2) || restore->inputs.size() < 3) continue;
      const int output = TensorName::Parse(value).output;
      const std::string* key = StringOf(body.Find(ProducerOf(restore->inputs[1])), output);
      const std::string* slice = StringOf(body.Find(ProducerOf(restore->inputs[2])), output);
      if (key == nullptr || slice == nullptr) continue;
      if (slice->empty()) {
        Add(*key, passed[node.inputs[0]]);
      } else {
        slices_.insert(passed[node.inputs[0]]);
      }
    }
  }

  void FindCaptured() {
    for (const int id : objects_.reachable()) {
      const ObjectGraph::Object& object = objects_[id];
      if (object.kind != ObjectGraph::Kind::kVariable) continue;
      const std::string key = objects_.CheckpointKeyOf(id);
      const auto bound = by_node_.find(object.node);
      // Saved under a key of another form, it is left to the restore op.
      if (by_key_.contains(key) && !slices_.contains(object.node)) Add(key, object.node);
      if (!by_key_.contains(key) && bound == by_node_.end()) continue;
      const size_t position = by_key_.contains(key) ? by_key_[key] : bound->second;
      paths_[position] = objects_.PathOf(id);
      const std::string_view given = FindView(object.details, kGivenName);
      model_.variables[position].given_name = given;
      const bool is_default = given.empty() || given == "Variable";
      model_.variables[position].name = is_default ? Qualified(position, paths_[position].size(), "") : given;
    }
  }

  // A stand-in's initializer reads the weight that it stands for.
  void FindCopies() {
    for (const Node& node : model_.graph.nodes) {
      if (node.inputs.size() < 2 || !Is(node, ops::kAssignVariableOp)) continue;
      const Node* read = index_.Find(node.inputs[1]);
      if (read == nullptr || !Is(*read, ops::kReadVariableOp) || read->inputs.empty()) continue;
      const auto copy = by_node_.find(node.inputs[0]);
      const auto original = by_node_.find(read->inputs[0]);
      if (copy == by_node_.end() || original == by_node_.end() || copy->second == original->second) continue;
      if (model_.variables[original->second].is_copy) continue;
      model_.variables[copy->second].is_copy = true;
      originals_[copy->second] = original->second;
      // The copy is in the model's list of variables, whose order is the same in every export.
      if (paths_.contains(copy->second)) paths_[original->second] = paths_[copy->second];
    }
  }

  // The first `depth` attributes on the way to it, and then `name`.
  std::string Qualified(size_t position, size_t depth, std::string_view name) {
    const std::vector<std::string_view>& path = paths_[position];
    std::string text;
    for (size_t i = 0; i < std::min(depth, path.size()); ++i) text += fmt::format("{}/", path[i]);
    return name.empty() ? text.substr(0, text.size() - 1) : text + std::string(name);
  }

  // Two sub-models may each have a dense/kernel. They become encoder/dense/kernel and decoder/dense/kernel.
  void TellNamesApart() {
    std::map<std::string, std::vector<size_t>> namesakes;
    for (size_t i = 0; i < model_.variables.size(); ++i) {
      if (!model_.variables[i].is_copy) namesakes[model_.variables[i].name].push_back(i);
    }
    for (const auto& [name, positions] : namesakes) {
      size_t longest = 0;
      for (const size_t position : positions) longest = std::max(longest, paths_[position].size());
      for (size_t depth = 1; positions.size() > 1 && depth <= longest; ++depth) {
        std::set<std::string_view> names;
        for (const size_t position : positions)
          names.insert(model_.variables[position].name = Qualified(position, depth, name));
        if (names.size() == positions.size()) break;
      }
    }
    for (const auto& [copy, original] : originals_) model_.variables[copy].name = model_.variables[original].name;
  }

  const ObjectGraph& objects_;
  Model& model_;
  const NodeIndex index_;
  std::set<std::string_view> slices_;  // The nodes that hold only a part of what their key does.
  // To and from positions in Model::variables.
  std::unordered_map<std::string, size_t> by_key_;
  std::unordered_map<std::string_view, size_t> by_node_;
  std::map<size_t, std::vector<std::string_view>> paths_;
  std::map<size_t, size_t> originals_;
};

}  // namespace

void AddSavedVariables(const ObjectGraph& objects, Model& model) {
  if (!model.graph.functions.empty()) VariableFinder(objects, model).Run();
}

}  // namespace tensorctl
