#include "lib/passes/verify.h"

#include "lib/analysis/propagate.h"
#include "lib/ops/core/evaluate.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

bool Fits(const TensorInfo& a, const TensorInfo& b) {
  const bool is_open = a.dtype == DType::kUnknown || b.dtype == DType::kUnknown;
  return (is_open || a.dtype == b.dtype) && Compatible(a.shape, b.shape);
}

void VerifyEdges(const Flow& flow, int index) {
  for (Port port : flow.nodes[index].inputs) {
    Require(0 <= port.node && port.node < index, "it comes before its input");
    Require(0 <= port.output && port.output < std::ssize(flow.nodes[port.node].outputs), "an input does not exist");
  }
  for (int control : flow.nodes[index].control_inputs)
    Require(0 <= control && control < index, "it comes before what it waits for");
}

void VerifyNode(Flow& flow, const FlowNode& original, const Environment& environment) {
  FlowNode node = original;
  Require(node.op->name == node.op_name, "its row is that of {}", node.op->name);
  const std::vector<std::string> unknown = CompleteAttrs(node, static_cast<int>(node.inputs.size()));
  Require(unknown.empty() || !node.op->is_internal(), "it has an attribute that its op does not declare");
  Require(CountArgs(SignatureOf(*node.op).outputs, node.attrs) == std::ssize(node.outputs),
          "it has too few or too many outputs");
  if (node.Is(ops::kInput)) return;
  BindNodeTypes(flow, node);
  NodeState state = StateOf(flow, node, environment);
  const auto is_open = [](const TensorInfo& info) { return info.dtype == DType::kUnknown; };
  const bool can_infer = !node.is_dead && node.bodies.empty() && !node.Is(OpRole::kMerge) &&
                         std::ranges::none_of(state.inputs, is_open) && std::ranges::none_of(state.outputs, is_open);
  if (can_infer) Infer(state);
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    Require(Fits(state.outputs[k], original.outputs[k]), "output {} is {} {}, but inference says {} {}", k,
            original.outputs[k].dtype, original.outputs[k].shape, state.outputs[k].dtype, state.outputs[k].shape);
  }
}

}  // namespace

std::vector<TensorInfo> ResultsOf(const Flow& flow) {
  std::vector<TensorInfo> results;
  results.reserve(flow.outputs.size());
  for (Port port : flow.outputs) results.push_back(flow.info(port));
  return results;
}

void VerifyUses(Editor& editor) {
  std::vector<std::vector<int>> readers(editor.size());
  std::vector<bool> is_exposed(editor.size());
  for (int i = 0; i < editor.size(); ++i) {
    if (!editor.IsLive(i)) continue;
    for (Port port : editor.node(i).inputs) readers[port.node].push_back(i);
    for (int control : editor.node(i).control_inputs) is_exposed[control] = true;
  }
  for (Port port : editor.flow().outputs) is_exposed[port.node] = true;
  for (int target : editor.flow().targets) is_exposed[target] = true;
  for (int i = 0; i < editor.size(); ++i) {
    const bool is_used = is_exposed[i] || !readers[i].empty();
    if (editor.IsLive(i) != is_used || editor.IsExposed(i) != is_exposed[i] || editor.ReadersOf(i) != readers[i])
      Fail(ErrorKind::kInternal, "the uses of {} are out of date", editor.node(i).name);
  }
}

void VerifyFlow(Flow& flow, std::span<const TensorInfo> results, const Environment& environment) {
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const FlowNode& node = flow.nodes[i];
    try {
      VerifyEdges(flow, i);
      if (!node.is_broken) VerifyNode(flow, node, environment);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kResource) throw;
      Fail(ErrorKind::kInternal, "{} ({}): {}", node.name, node.op_name, error.what());
    }
  }
  if (!std::ranges::equal(ResultsOf(flow), results, Fits))
    Fail(ErrorKind::kInternal, "a result has another dtype or shape");
}

}  // namespace tensorctl
