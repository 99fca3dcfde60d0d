#include "lib/convert/first_difference.h"

#include <algorithm>
#include <map>
#include <set>

#include "lib/convert/node_editor.h"
#include "lib/convert/tensor_walk.h"
#include "lib/feeds/quantized.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

// A loop variable goes through Enter, Merge, Switch and Exit, and a branch's value through Switch and Merge.
int NestingChange(const Node& node) {
  if (Is(node, ops::kEnter)) return 2;
  if (Is(node, ops::kExit)) return -2;
  if (Is(node, OpRole::kSwitch)) return 1;
  return Is(node, OpRole::kMerge) ? -1 : 0;
}

// A reference variable has a value, but a resource's handle does not.
bool HasValue(const Node& node) {
  const OpDef* op = OpOf(node);
  return op != nullptr && !op->outputs.empty() &&
         (!op->holds_state() || (op->Is(OpRole::kVariable) && !op->Is(ops::kVarHandleOp)));
}

// The nodes inside functions that the outputs are computed from, each after its inputs. A loop's or a branch's are not.
std::vector<Origin> InnerNodes(const ModelRun& run) {
  if (run.model.graph.functions.empty()) return {};
  Findings reported_already;
  Flow flow = BuildFlow(run.model.graph, {run.options.inputs, run.options.outputs}, reported_already);
  // They would put the reads of all weights before the first layer.
  for (FlowNode& node : flow.nodes) node.control_inputs.clear();
  OrderNodes(flow);
  std::vector<Origin> nodes;
  for (const FlowNode& node : flow.nodes) {
    const bool has_value = !node.outputs.empty() && !kHandles.contains(node.outputs[0].dtype) && !node.Is(ops::kInput);
    if (has_value && node.origin.call && node.name == node.origin.Path() && !node.is_intermediate)
      nodes.push_back(node.origin);
  }
  return nodes;
}

// The first outputs of the nodes that lead to the results of both, in the order of computing.
// Those inside TensorFlow 1's branches and loops have no one value.
std::vector<std::string> SharedTensors(const ModelRun& a, const ModelRun& b) {
  Graph graph = a.model.graph;
  const NodeIndex in_a(a.model.graph.nodes);
  const NodeIndex in_b(b.model.graph.nodes);
  const std::vector<bool> a_needs = in_a.Ancestors(a.options.outputs, a.options.inputs);
  const std::vector<bool> b_needs = in_b.Ancestors(b.options.outputs, b.options.inputs);
  // One side may have had its functions inlined.
  std::set<std::string> inside_b;
  for (const Origin& origin : InnerNodes(b)) inside_b.insert(origin.Path());
  const auto is_in_b = [&](const std::string& name) {
    return in_b.IndexOf(name) >= 0 ? b_needs[in_b.IndexOf(name)] : inside_b.contains(name);
  };
  std::map<std::string_view, std::vector<std::string>> inside_a;  // By call.
  for (const Origin& origin : InnerNodes(a)) inside_a[origin.Outermost()->name].push_back(origin.Path());
  std::map<std::string_view, int> nesting;
  std::vector<std::string> tensors;
  NodeEditor editor(graph);
  for (const Node* node : editor.Ordered()) {
    int depth = 0;
    for (const std::string& input : node->inputs) depth = std::max(depth, nesting[ParseInput(input).node]);
    depth = std::max(depth + NestingChange(*node), 0);
    nesting[node->name] = depth;
    if (depth > 0 || !a_needs[in_a.IndexOf(node->name)]) continue;
    std::vector<std::string> names = std::move(inside_a[node->name]);
    const bool is_whole = names.empty() || std::ranges::none_of(a.options.outputs, [&](const std::string& output) {
                            return in_a.IsInner(output);
                          });
    if (HasValue(*node) && is_whole) names.push_back(node->name);
    for (const std::string& name : names) {
      if (is_in_b(name)) tensors.push_back(name + ":0");
    }
  }
  // Within a quantized layer, nodes of one name need not be the same step.
  for (const Model* model : {&a.model, &b.model}) {
    if (model->quantizations.empty() || model->layers.empty()) continue;
    std::set<std::string_view> results;
    for (const ListedLayer& layer : model->layers) results.insert(layer.outputs.begin(), layer.outputs.end());
    std::erase_if(tensors, [&](const std::string& tensor) { return !results.contains(tensor); });
  }
  return tensors;
}

}  // namespace

std::optional<Difference> FirstDifference(const ModelRun& a, const std::vector<Tensor>& a_feeds, const ModelRun& b,
                                          const std::vector<Tensor>& b_feeds, Tolerance tolerance) {
  if (a.model.may_reorder_axes != b.model.may_reorder_axes) return std::nullopt;
  // Computing this much takes longer than setting up a batch does, for a graph of up to some 100,000 nodes.
  constexpr size_t kBatchBytes = 64 << 20;
  const std::vector<std::string> shared = SharedTensors(a, b);
  const auto walk = [&](const ModelRun& run, const std::vector<Tensor>& feeds) {
    SessionOptions options = run.options;
    options.outputs = shared;
    options.warn = nullptr;
    return TensorWalk(run.model, std::move(options), feeds, kBatchBytes);
  };
  TensorWalk a_walk = walk(a, a_feeds);
  TensorWalk b_walk = walk(b, b_feeds);
  for (size_t first = 0, count = 0; first < shared.size(); first += count) {
    count = std::min(a_walk.Affordable(), b_walk.Affordable());
    const auto tensors = std::span(shared).subspan(first, count);
    const std::vector<Evaluated> x = a_walk.Next(count);
    const std::vector<Evaluated> y = b_walk.Next(count);
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!x[i].value || !y[i].value || kHandles.contains(x[i].value.dtype()) || kHandles.contains(y[i].value.dtype()))
        continue;
      const auto [ours, theirs] = InCommonUnits({a.model, tensors[i], x[i].value}, {b.model, tensors[i], y[i].value});
      const Comparison comparison = Compare(ours, theirs, tolerance);
      if (!comparison.same)
        return Difference{"first-difference", tensors[i], comparison.description, comparison, x[i].value.shape()};
    }
  }
  return std::nullopt;
}

}  // namespace tensorctl
