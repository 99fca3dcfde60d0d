#include "lib/passes/editor.h"

#include "lib/ops/fused/elementwise.h"

namespace tensorctl {

const Tensor* ConstantAt(const Flow& flow, Port port) {
  const Tensor& value = flow.info(port).value;
  return value && flow.nodes[port.node].Is("Const") ? &value : nullptr;
}

std::optional<float> ScalarAt(const Flow& flow, Port port) {
  const Tensor* value = ConstantAt(flow, port);
  if (value == nullptr || value->dtype() != DType::kFloat32 || value->size() != 1) return std::nullopt;
  return value->Aligned().scalar<float>();
}

std::optional<FloatFunction> FunctionOf(const FlowNode& node) {
  if (!node.Is(kElementwiseOp)) return std::nullopt;
  const FloatProgram program = ProgramOf(node.attrs);
  return program.size() == 1 ? std::optional(program[0].function) : std::nullopt;
}

void SetFunction(FlowNode& node, FloatFunction function, std::vector<Port> arguments) {
  Rebuild(node, kElementwiseOp, std::move(arguments), ElementwiseAttrs({{function, 0, IsBinary(function) ? 1 : 0}}));
}

void InheritControlInputs(FlowNode& heir, const FlowNode& from) {
  if (&heir != &from)
    heir.control_inputs.insert(heir.control_inputs.end(), from.control_inputs.begin(), from.control_inputs.end());
}

Readers::Readers(const Flow& flow) : readers_(flow.nodes.size()) {
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    for (Port port : flow.nodes[i].inputs) readers_[port.node].push_back(i);
    for (int control : flow.nodes[i].control_inputs) readers_[control].push_back(kOutside);
  }
  for (Port port : flow.outputs) readers_[port.node].push_back(kOutside);
  for (int target : flow.targets) readers_[target].push_back(kOutside);
}

}  // namespace tensorctl
