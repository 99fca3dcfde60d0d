#include "lib/export/target_model.h"

#include <algorithm>

#include "lib/graph/unique_names.h"

namespace tensorctl::exporter {
namespace {

// Recurses as deep as loops nest. A body may read the tensors around it.
int KeepNeeded(TargetModel& model, int graph, std::vector<bool>& is_needed, std::deque<TargetGraph>& kept) {
  const int number = static_cast<int>(kept.size());
  TargetGraph& pruned = kept.emplace_back(model.graphs[graph]);
  for (const TensorId output : pruned.outputs) is_needed[output] = true;
  std::vector<TargetNode> nodes;
  for (auto node = pruned.nodes.rbegin(); node != pruned.nodes.rend(); ++node) {
    const auto needed = [&](TensorId id) { return id != kAbsent && is_needed[id]; };
    if (!node->outputs.empty() && std::ranges::none_of(node->outputs, needed)) continue;
    for (const TensorId input : node->inputs) {
      if (input != kAbsent) is_needed[input] = true;
    }
    for (int& body : node->bodies) body = KeepNeeded(model, body, is_needed, kept);
    nodes.push_back(std::move(*node));
  }
  pruned.nodes.assign(std::make_move_iterator(nodes.rbegin()), std::make_move_iterator(nodes.rend()));
  return number;
}

}  // namespace

TensorId TargetModel::Add(TargetTensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors.size()) - 1;
}

TensorId TargetModel::AddConstant(std::string name, const Tensor& value) {
  return Add({std::move(name), value.dtype(), value.shape(), value});
}

void PruneModel(TargetModel& model) {
  std::vector<bool> is_needed(model.tensors.size());
  std::deque<TargetGraph> kept;
  KeepNeeded(model, 0, is_needed, kept);
  model.graphs = std::move(kept);
}

void NameTensors(TargetModel& model) {
  UniqueNames names;
  std::vector<bool> is_named(model.tensors.size());
  const auto name = [&](TensorId id, const std::string& wish) {
    if (id == kAbsent || is_named[id]) return;
    model.tensors[id].name = names.TakeLike(wish.empty() ? "tensor" : wish);
    is_named[id] = true;
  };
  for (size_t i = 0; i < model.input_names.size(); ++i) name(model.graphs[0].inputs[i], model.input_names[i]);
  for (size_t i = 0; i < model.output_names.size(); ++i) name(model.graphs[0].outputs[i], model.output_names[i]);
  const auto name_all = [&](const TensorIds& ids) {
    for (const TensorId id : ids) name(id, id != kAbsent ? model.tensors[id].name : "");
  };
  for (const TargetGraph& graph : model.graphs) {
    for (const TargetNode& node : graph.nodes) name_all(node.outputs);
    for (const TargetNode& node : graph.nodes) name_all(node.inputs);
    name_all(graph.inputs);
    name_all(graph.outputs);
  }
}

std::vector<int> CountUses(const TargetModel& model) {
  std::vector<int> uses(model.tensors.size());
  const auto count = [&](const TensorIds& ids) {
    for (const TensorId id : ids) {
      if (id != kAbsent) ++uses[id];
    }
  };
  for (const TargetGraph& graph : model.graphs) {
    for (const TargetNode& node : graph.nodes) count(node.inputs);
    count(graph.outputs);
  }
  return uses;
}

}  // namespace tensorctl::exporter
