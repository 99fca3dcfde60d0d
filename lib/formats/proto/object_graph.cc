#include "lib/formats/proto/object_graph.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/codecs/wire.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

enum ObjectGraphField { kObject = 1, kConcreteFunction = 2 };
enum ObjectField { kChild = 1 };
enum ChildField { kChildId = 1, kChildName = 2 };
enum ConcreteFunctionField { kBoundInput = 2, kInputSignature = 3, kOutputSignature = 4 };

int CheckedId(int64_t id, size_t count) {
  Require(id >= 0 && static_cast<size_t>(id) < count, "it is damaged: its object graph has no object {}", id);
  return static_cast<int>(id);
}

ObjectGraph::Object DecodeObject(std::string_view message, size_t count) {
  using Kind = ObjectGraph::Kind;
  ObjectGraph::Object object;
  for (const WireField& field : WireFields(message)) {
    if (field.number == kChild) {
      object.children.emplace_back(FindView(field.View(), kChildName),
                                   CheckedId(FindInt(field.View(), kChildId), count));
    } else if (static_cast<int>(Kind::kUser) <= field.number && field.number <= static_cast<int>(Kind::kResource)) {
      object.kind = static_cast<Kind>(field.number);
      object.details = field.View();
    }
  }
  return object;
}

ObjectGraph::Trace DecodeTrace(std::string_view message, size_t count) {
  ObjectGraph::Trace trace{.inputs = FindView(message, kInputSignature),
                           .outputs = FindView(message, kOutputSignature)};
  for (const WireField& field : WireFields(message)) {
    if (field.number == kBoundInput)
      field.ForEachInt([&](int64_t id) { trace.captures.push_back(CheckedId(id, count)); });
  }
  return trace;
}

}  // namespace

ObjectGraph::ObjectGraph(std::string_view message, const Graph& graph) {
  const std::vector<std::string_view> objects = FindViews(message, kObject);
  objects_.reserve(objects.size());
  for (const std::string_view object : objects) objects_.push_back(DecodeObject(object, objects.size()));
  for (const std::string_view entry : FindViews(message, kConcreteFunction))
    traces_[FindView(entry, kMapKey)] = DecodeTrace(FindView(entry, kMapValue), objects.size());
  FindParents();
  BindNodes(graph);
}

// Breadth first, as TensorFlow goes when it makes checkpoint keys.
void ObjectGraph::FindParents() {
  constexpr int kDeepest = 256;  // Bounds the length of a path.
  if (objects_.empty()) return;
  std::vector<int> depths(objects_.size(), -1);
  depths[0] = 0;
  reachable_ = {0};
  for (size_t i = 0; i < reachable_.size() && depths[reachable_[i]] < kDeepest; ++i) {
    const int parent = reachable_[i];
    for (const auto& [name, child] : objects_[parent].children) {
      if (depths[child] >= 0) continue;
      depths[child] = depths[parent] + 1;
      objects_[child].parent = parent;
      objects_[child].name = name;
      reachable_.push_back(child);
    }
  }
}

// Nothing states which node stands for an object, but a call of a signature or an initializer shows it.
void ObjectGraph::BindNodes(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const auto* function = node.attrs.FindAs<FunctionName>("f");
    const Trace* trace = function != nullptr && Is(node, OpRole::kCall) ? FindTrace(function->name) : nullptr;
    if (trace == nullptr) continue;
    const auto end = std::ranges::find_if(node.inputs, [](const std::string& input) { return input.starts_with('^'); });
    if (end - node.inputs.begin() < std::ssize(trace->captures)) continue;
    auto input = end - std::ssize(trace->captures);
    for (const int id : trace->captures) objects_[id].node = *input++;
  }
}

int ObjectGraph::ChildOf(int id, std::string_view name) const {
  for (const auto& [own_name, child] : objects_[id].children) {
    if (own_name == name) return child;
  }
  return -1;
}

std::vector<std::string_view> ObjectGraph::PathOf(int id) const {
  std::vector<std::string_view> path;
  for (; objects_[id].parent >= 0; id = objects_[id].parent) path.push_back(objects_[id].name);
  std::ranges::reverse(path);
  return path;
}

std::string ObjectGraph::CheckpointKeyOf(int id) const {
  std::string key;
  for (const std::string_view name : PathOf(id)) {
    if (!key.empty()) key += '/';
    for (const char letter : name) key += letter == '.' ? ".." : letter == '/' ? ".S" : std::string(1, letter);
  }
  return key + "/.ATTRIBUTES/VARIABLE_VALUE";
}

const ObjectGraph::Trace* ObjectGraph::FindTrace(std::string_view function) const {
  const auto found = traces_.find(function);
  return found != traces_.end() ? &found->second : nullptr;
}

}  // namespace tensorctl
