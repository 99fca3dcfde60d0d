// Depth-first order keeps a value's producer close to its consumer, which suits caches and the memory plan.
#include <algorithm>

#include "lib/analysis/flow.h"

namespace tensorctl {
namespace {

constexpr int kUnseen = -1;
constexpr int kOnPath = -2;

// Control inputs come first, so that what has to happen before a node also precedes the reads that feed it.
int DependencyAt(const FlowNode& node, size_t index) {
  const size_t controls = node.control_inputs.size();
  return index < controls ? node.control_inputs[index] : node.inputs[index - controls].node;
}

void Visit(Flow& flow, int root, std::vector<int>& position, int& count, Findings& findings) {
  if (position[root] != kUnseen) return;
  std::vector<std::pair<int, size_t>> path = {{root, 0}};
  position[root] = kOnPath;
  while (!path.empty()) {
    auto& [index, next] = path.back();
    FlowNode& node = flow.nodes[index];
    if (next >= node.inputs.size() + node.control_inputs.size()) {
      position[index] = count++;
      path.pop_back();
      continue;
    }
    const int dependency = DependencyAt(node, next++);
    if (position[dependency] == kOnPath) {
      const std::string message =
          fmt::format("it depends on itself through {}, outside any loop", flow.nodes[dependency].name);
      // TensorFlow runs a loop that has no LoopCond.
      const ErrorKind kind = node.Is(ops::kNextIteration) ? ErrorKind::kUnsupported : ErrorKind::kBadInput;
      ReportBroken(node, "cycle", Error(kind, message), findings);
      node.inputs.clear();
      node.control_inputs.clear();
    } else if (position[dependency] == kUnseen) {
      position[dependency] = kOnPath;
      path.emplace_back(dependency, 0);
    }
  }
}

}  // namespace

void OrderNodes(Flow& flow, Findings& findings) {
  std::vector<int> position(flow.nodes.size(), kUnseen);
  int count = 0;
  for (int input : flow.inputs) Visit(flow, input, position, count, findings);
  for (Port output : flow.outputs) Visit(flow, output.node, position, count, findings);
  for (int target : flow.targets) Visit(flow, target, position, count, findings);

  std::vector<FlowNode> ordered(count);
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    if (position[i] == kUnseen) continue;
    FlowNode& node = ordered[position[i]] = std::move(flow.nodes[i]);
    for (Port& port : node.inputs) port.node = position[port.node];
    for (int& control : node.control_inputs) control = position[control];
    std::ranges::sort(node.control_inputs);
    node.control_inputs.erase(std::unique(node.control_inputs.begin(), node.control_inputs.end()),
                              node.control_inputs.end());
  }
  flow.nodes = std::move(ordered);
  for (int& input : flow.inputs) input = position[input];
  for (Port& output : flow.outputs) output.node = position[output.node];
  for (int& target : flow.targets) target = position[target];
}

void OrderNodes(Flow& flow) {
  Findings findings;
  OrderNodes(flow, findings);
  if (!findings.empty()) Fail(ErrorKind::kInternal, "a rewrite made a cycle: {}", ToString(findings[0]));
}

}  // namespace tensorctl
