#include "lib/convert/through_flow.h"

#include <algorithm>
#include <map>

#include "lib/analysis/infer_tensors.h"
#include "lib/analysis/propagate.h"
#include "lib/base/subnormals.h"
#include "lib/convert/flow_writer.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"

namespace tensorctl {
namespace {

// A node keeps its name only with all its outputs up to the last that is a root.
struct RootNode {
  std::string name;
  int first = 0;  // Among the flow's outputs.
  int count = 0;
};

std::vector<RootNode> RequestOutputs(const Roots& roots, FlowRequest& request) {
  std::vector<RootNode> nodes;
  std::map<std::string_view, size_t> positions;
  for (const std::vector<std::string>* tensors : {&roots.tensors, &roots.optional_tensors}) {
    for (const std::string& tensor : *tensors) {
      const TensorName name = TensorName::Parse(tensor);
      Require(name.output >= 0, "{} is not a tensor: no node's name may start with ^", tensor);
      const auto [position, is_new] = positions.try_emplace(name.node, nodes.size());
      if (is_new) nodes.push_back({std::string(name.node)});
      nodes[position->second].count = std::max(nodes[position->second].count, name.output + 1);
    }
  }
  for (RootNode& node : nodes) {
    node.first = static_cast<int>(request.outputs.size());
    for (int k = 0; k < node.count; ++k) request.outputs.push_back(ToString(TensorName{node.name, k}));
  }
  return nodes;
}

void NameOutputs(const RootNode& root, std::span<const Written> outputs, Draft& draft, FlowWriter& writer) {
  const int index = outputs[0].port.node;
  bool is_one_node = draft[index].node.name == root.name;
  for (int k = 0; k < root.count; ++k)
    is_one_node = is_one_node && outputs[k].port == Port{index, k} && outputs[k].waits.empty();
  if (!is_one_node || !draft.Claim(index, root.name)) draft.Claim(writer.Forward(root.name, outputs), root.name);
}

void NameTarget(const std::string& name, int index, Draft& draft) {
  if (draft.IsTaken(name) || (draft[index].node.name == name && draft.Claim(index, name))) return;
  draft.Claim(draft.Add({.node = {name, std::string(ops::kNoOp.name)}, .control_inputs = {index}}), name);
}

// A tensor that may be fed is not known to have the value that the graph gives it. Being broken, it is left alone.
void ShieldFeedable(Flow& flow, const Model& model) {
  std::set<std::string_view> feedable;
  for (const auto& [tensor, path] : model.assets) feedable.insert(TensorName::Parse(tensor).node);
  for (const Signature& signature : model.signatures) {
    for (const Signature::Entry& input : signature.inputs) feedable.insert(TensorName::Parse(input.tensor).node);
  }
  for (FlowNode& node : flow.nodes) {
    const bool may_be_fed =
        node.Is(ops::kPlaceholderWithDefault) || (!node.is_intermediate && feedable.contains(node.name));
    if (!may_be_fed || node.Is(ops::kInput) || node.origin.node == nullptr || node.origin.node->op != node.op_name)
      continue;
    node.is_broken = true;
  }
}

// `request` may have inputs already. What the roots no longer need is still there afterwards.
void GoThroughFlow(Model& model, const Roots& roots, FlowRequest request, FunctionRef<void(Flow&)> rewrite) {
  // What comes before an inner input is only dropped if it lacks a feed.
  const bool has_inner_inputs = !request.inputs.empty();
  for (const Node& node : model.graph.nodes) {
    if (Is(node, OpRole::kPlaceholder) && !has_inner_inputs) request.inputs.push_back(node.name + ":0");
  }
  const std::vector<RootNode> outputs = RequestOutputs(roots, request);
  for (const std::string& node : roots.nodes) request.targets.emplace_back(TensorName::Parse(node).node);
  // These keep their names, and a draft takes an empty one for none.
  for (const std::vector<std::string>* kept : {&request.inputs, &request.outputs, &request.targets}) {
    for (const std::string& name : *kept)
      Require(!TensorName::Parse(name).node.empty(), "an input or output of the graph has no name");
  }
  Findings findings;
  Flow flow = BuildFlow(model.graph, request, findings);
  std::erase_if(findings, std::not_fn(BreaksEdges));
  ThrowIfErrors(findings);
  rewrite(flow);

  Draft draft(false);
  FunctionWriter functions(model.graph);
  FlowWriter writer(draft, functions, "");
  const WrittenFlow written = writer.Write(flow, {});
  for (const RootNode& root : outputs)
    NameOutputs(root, std::span(written.outputs).subspan(root.first, root.count), draft, writer);
  for (size_t i = 0; i < written.targets.size(); ++i) NameTarget(request.targets[i], written.targets[i], draft);
  model.graph.nodes = draft.Finish();
  for (Function& function : functions.Take()) model.graph.functions.push_back(std::move(function));
}

}  // namespace

std::vector<std::string> Roots::All() const {
  std::vector<std::string> all = tensors;
  all.insert(all.end(), optional_tensors.begin(), optional_tensors.end());
  all.insert(all.end(), nodes.begin(), nodes.end());
  return all;
}

void RewriteAsFlow(Model& model, const Roots& roots, Inlining inlining, FunctionRef<void(Flow&)> rewrite) {
  Prune(model, roots.All());
  GoThroughFlow(model, roots, {.inlining = inlining}, rewrite);
  Prune(model, roots.All());
}

std::vector<std::string> LiftOutOfFunctions(Model& model, const Roots& roots, std::span<const std::string> inputs) {
  const std::vector<TensorInfo> infos = InferTensors(model.graph, {inputs.begin(), inputs.end()});
  std::vector<std::string> kept = roots.All();
  kept.insert(kept.end(), inputs.begin(), inputs.end());
  Prune(model, kept);
  std::vector<Node> nodes(inputs.size());
  std::vector<std::string> placeholders;
  GoThroughFlow(
      model, roots, {.inputs = {inputs.begin(), inputs.end()}, .inlining = Inlining::kWhereNeeded}, [&](Flow& flow) {
        for (size_t i = 0; i < inputs.size(); ++i) {
          FlowNode& input = flow.nodes[flow.inputs[i]];
          const DType dtype = infos[i].dtype != DType::kUnknown ? infos[i].dtype : input.outputs[0].dtype;
          Require(dtype != DType::kUnknown, "the dtype of {} is not known, so it cannot be made an input", inputs[i]);
          const TensorName name = TensorName::Parse(inputs[i]);
          nodes[i] = {name.output == 0 ? std::string(name.node) : fmt::format("{}/input_{}", name.node, name.output),
                      std::string(ops::kPlaceholder.name),
                      {},
                      {{"dtype", dtype}, {"shape", infos[i].shape}}};
          std::ranges::replace(nodes[i].name, ':', '_');
          input.origin = {&nodes[i]};
          input.outputs[0].dtype = dtype;
          placeholders.push_back(nodes[i].name + ":0");
        }
      });
  return placeholders;
}

void RunPortablePasses(Model& model, Roots& roots, PassUse use, const PassOptions& options) {
  const SubnormalMode mode(true);
  const Environment environment;
  std::set<std::string> dead;
  RewriteAsFlow(model, roots, use == kRepairing ? Inlining::kWhereNeeded : Inlining::kWherePossible, [&](Flow& flow) {
    ShieldFeedable(flow, model);
    std::vector<TensorInfo> inputs = DeclaredInputs(flow);
    for (TensorInfo& input : inputs) input.shape = Shape::Unknown();
    Findings ignored;  // A node that has a fault is left as it is.
    PropagateShapes(flow, inputs, environment, ignored, use == kRepairing ? Folding::kSmall : Folding::kAll);
    RunPasses(flow, Stage::kPortable, {use, environment, options});
    FlowRequest request;
    RequestOutputs(roots, request);
    for (size_t i = 0; i < flow.outputs.size() && use != kRepairing; ++i) {
      if (IsDead(flow, flow.outputs[i])) dead.insert(request.outputs[i]);
    }
  });
  const auto is_dead = [&](const std::string& tensor) { return dead.contains(ToString(TensorName::Parse(tensor))); };
  for (const std::string& root : roots.tensors) Require(!is_dead(root), "{} is in a branch that is never taken", root);
  if (std::erase_if(roots.optional_tensors, is_dead) > 0) Prune(model, roots.All());
}

std::set<std::string> NodesInLoops(Graph& graph) {
  std::set<std::string> inside;
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return Is(node, ops::kEnter); })) return inside;
  std::map<const Node*, int> depths;
  NodeEditor editor(graph);
  for (const Node* node : editor.Ordered()) {
    int depth = 0;
    for (const std::string& input : node->inputs) depth = std::max(depth, depths[editor.Find(input)]);
    depths[node] = depth += Is(*node, ops::kEnter) ? 1 : Is(*node, ops::kExit) ? -1 : 0;
    if (depth > 0) inside.insert(node->name);
  }
  return inside;
}

}  // namespace tensorctl
