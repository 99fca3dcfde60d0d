#include "lib/passes/editor.h"

#include <algorithm>
#include <set>

#include "lib/analysis/propagate.h"
#include "lib/base/place.h"
#include "lib/ops/fused/elementwise.h"

namespace tensorctl {

Editor::Editor(Flow& flow, const PassContext& context) : flow_(flow), context_(context), uses_(flow.nodes.size()) {
  std::vector<Edge> edges;
  edges.reserve(flow.outputs.size() + flow.targets.size());
  for (int k = 0; k < std::ssize(flow.outputs); ++k) edges.push_back({flow.outputs[k].node, {kOutput, k}});
  for (int target : flow.targets) edges.push_back({target, {kOutput, -1}});
  Count(edges, 1);
}

void Editor::AppendEdges(int user, std::vector<Edge>& edges) const {
  const FlowNode& reader = node(user);
  for (int k = 0; k < std::ssize(reader.inputs); ++k) edges.push_back({reader.inputs[k].node, {user, k}});
  for (int control : reader.control_inputs) edges.push_back({control, {user, -1}});
}

// A node's own edges count only while it is live.
void Editor::Count(std::vector<Edge>& edges, int change) {
  while (!edges.empty()) {
    const auto [index, use] = edges.back();
    edges.pop_back();
    Uses& uses = uses_[index];
    const bool was_live = uses.count > 0;
    uses.count += change;
    if (use.user == kOutput || use.slot < 0) uses.exposures += change;
    if (change > 0 && use.slot >= 0) uses.reads.push_back(use);
    if (was_live != (uses.count > 0)) AppendEdges(index, edges);
  }
}

const std::vector<Editor::Use>& Editor::ReadsOf(int index) {
  std::vector<Use>& reads = uses_[index].reads;
  std::erase_if(reads, [&](Use use) {
    if (use.user == kOutput) return flow_.outputs[use.slot].node != index;
    const std::vector<Port>& inputs = node(use.user).inputs;
    return !IsLive(use.user) || use.slot >= std::ssize(inputs) || inputs[use.slot].node != index;
  });
  std::ranges::sort(reads);
  reads.erase(std::unique(reads.begin(), reads.end()), reads.end());
  return reads;
}

std::vector<int> Editor::ReadersOf(int index) {
  std::vector<int> readers;
  for (Use use : ReadsOf(index)) {
    if (use.user != kOutput) readers.push_back(use.user);
  }
  return readers;
}

int Editor::OnlyReader(int index) {
  return uses_[index].count == 1 && !IsExposed(index) ? ReadsOf(index)[0].user : kNone;
}

bool Editor::IsRead(Port port) {
  return std::ranges::any_of(ReadsOf(port.node), [&](Use use) {
    return (use.user == kOutput ? flow_.outputs : node(use.user).inputs)[use.slot] == port;
  });
}

const Tensor* Editor::ConstantAt(Port port) const {
  const Tensor& value = info(port).value;
  return value && producer(port).Is(ops::kConst, ops::kInput) ? &value : nullptr;
}

std::optional<float> Editor::ScalarAt(Port port) const {
  const Tensor* value = ConstantAt(port);
  if (value == nullptr || value->dtype() != DType::kFloat32 || value->size() != 1) return std::nullopt;
  return value->Aligned().scalar<float>();
}

std::optional<FloatFunction> Editor::FunctionOf(int index) const {
  if (!IsSound(index)) return std::nullopt;
  const FlowNode& found = node(index);
  if (found.op->function) return found.outputs[0].dtype == DType::kFloat32 ? found.op->function : std::nullopt;
  if (!found.Is(ops::kElementwise)) return std::nullopt;
  const FloatProgram& program = found.ParametersAs<ElementwiseParameters>()->program;
  return program.size() == 1 ? std::optional(program[0].function) : std::nullopt;
}

int Editor::Insert(FlowNode node) {
  has_changed_ = flow_.is_rewritten = true;
  uses_.emplace_back();
  return flow_.Add(std::move(node)).node;
}

Port Editor::Add(int beside, Operation operation) {
  FlowNode step = MakeNode(node(beside).name, operation.op, std::move(operation.inputs), std::move(operation.attrs));
  step.parameters = std::move(operation.parameters);
  At(step.name, [&] {
    BindNodeTypes(flow_, step);
    InferAndFold(flow_, step, context_.environment);
  });
  const auto is_given = [&](Port port) { return ConstantAt(port) != nullptr; };
  if (step.outputs.size() == 1 && step.outputs[0].value && std::ranges::all_of(step.inputs, is_given)) {
    std::vector<int> controls;
    for (Port port : step.inputs) std::ranges::copy(producer(port).control_inputs, std::back_inserter(controls));
    return AddConstant(beside, step.outputs[0].value, std::move(controls));
  }
  step.control_inputs = node(beside).control_inputs;
  step.origin = node(beside).origin;
  step.is_intermediate = true;
  return {Insert(std::move(step)), 0};
}

Port Editor::AddConstant(int beside, const Tensor& value, std::vector<int> control_inputs) {
  FlowNode constant = MakeConstant(node(beside).name, value);
  constant.control_inputs = std::move(control_inputs);
  constant.origin = node(beside).origin;
  constant.is_intermediate = true;
  return {Insert(std::move(constant)), 0};
}

Port Editor::AddInput(FlowNode input, bool is_carried) {
  const Port port{Insert(std::move(input)), 0};
  flow_.inputs.push_back(port.node);
  if (!is_carried) return port;
  std::vector<Edge> edges = {{port.node, {kOutput, static_cast<int>(flow_.outputs.size())}}};
  flow_.outputs.push_back(port);
  Count(edges, 1);
  return port;
}

int Editor::NodeToAwait(Port port) {
  const int awaited = tensorctl::NodeToAwait(flow_, port);
  has_changed_ = has_changed_ || uses_.size() < flow_.nodes.size();
  uses_.resize(flow_.nodes.size());
  return awaited;
}

void Editor::Update(int index, FunctionRef<void(FlowNode&)> change) {
  has_changed_ = flow_.is_rewritten = true;
  if (!IsLive(index)) return change(flow_.nodes[index]);
  std::vector<Edge> before;
  AppendEdges(index, before);
  change(flow_.nodes[index]);
  // The new edges first, so that what both need stays live.
  std::vector<Edge> after;
  AppendEdges(index, after);
  Count(after, 1);
  Count(before, -1);
}

void Editor::Rebuild(int index, Operation operation) {
  Update(index, [&](FlowNode& node) {
    tensorctl::Rebuild(node, operation.op, std::move(operation.inputs), std::move(operation.attrs));
    node.parameters = std::move(operation.parameters);
    BindNodeTypes(flow_, node);
  });
}

// Walks back from `ends` until it meets `kept`. A node that cannot simply be left out is waited for instead.
void Editor::TakeOver(int heir, std::vector<Port> ends, std::vector<Port> kept) {
  std::set<int> seen = {heir};
  while (!kept.empty()) {
    const int index = kept.back().node;
    kept.pop_back();
    if (seen.insert(index).second && !IsLive(index)) std::ranges::copy(node(index).inputs, std::back_inserter(kept));
  }
  std::vector<int> controls;
  std::vector<Origin> origins;
  while (!ends.empty()) {
    const Port port = ends.back();
    ends.pop_back();
    const FlowNode& skipped = producer(port);
    if (!seen.insert(port.node).second || skipped.Is(ops::kInput)) continue;
    const bool is_constant = skipped.Is(ops::kConst);
    if (!IsPure(flow_, skipped) || skipped.Is(OpRole::kSwitch, OpRole::kMerge) || (info(port).value && !is_constant)) {
      controls.push_back(NodeToAwait(port));
      continue;
    }
    std::ranges::copy(skipped.control_inputs, std::back_inserter(controls));
    std::ranges::copy(skipped.inputs, std::back_inserter(ends));
    if (is_constant) continue;
    origins.insert(origins.end(), skipped.absorbed.rbegin(), skipped.absorbed.rend());
    if (skipped.origin.node != nullptr) origins.push_back(skipped.origin);
  }
  if (controls.empty() && origins.empty()) return;
  Update(heir, [&](FlowNode& node) {
    node.control_inputs.insert(node.control_inputs.end(), controls.begin(), controls.end());
    node.absorbed.insert(node.absorbed.begin(), origins.rbegin(), origins.rend());
  });
}

void Editor::Fuse(int index, Operation operation) {
  TakeOver(index, node(index).inputs, operation.inputs);
  Rebuild(index, std::move(operation));
}

void Editor::FuseAll(int first, const std::vector<Port>& results, Operation operation) {
  const int fused = Add(first, std::move(operation)).node;
  TakeOver(fused, results, node(fused).inputs);
  for (int k = 0; k < std::ssize(results); ++k) {
    const Port result{fused, k};
    Rebuild(results[k].node, {ops::kIdentity, {result}});
    ReplaceUses(results[k].node, {&result, 1});
  }
}

void Editor::Forward(int index, Port source) {
  Fuse(index, {ops::kIdentity, {source}});
  if (node(index).control_inputs.empty()) ReplaceUses(index, {&source, 1});
}

void Editor::NameAfter(int heir, int other) {
  if (heir == other) return;
  FlowNode& fused = flow_.nodes[heir];
  if (fused.origin.node != nullptr) fused.absorbed.push_back(fused.origin);
  fused.name = node(other).name;
  fused.origin = node(other).origin;
}

void Editor::ReplaceUses(int index, std::span<const Port> replacements) {
  std::vector<Edge> begun;
  std::vector<Edge> ended;
  for (Use use : ReadsOf(index)) {
    Port& port = (use.user == kOutput ? flow_.outputs : flow_.nodes[use.user].inputs)[use.slot];
    if (replacements[port.output] == port) continue;
    port = replacements[port.output];
    begun.push_back({port.node, use});
    ended.push_back({index, use});
  }
  if (begun.empty()) return;
  has_changed_ = flow_.is_rewritten = true;
  Count(begun, 1);
  Count(ended, -1);
}

}  // namespace tensorctl
