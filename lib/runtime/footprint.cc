#include "lib/runtime/footprint.h"

#include "lib/runtime/executor.h"

namespace tensorctl {
namespace {

// Allowances for what cannot be seen from outside.
constexpr size_t kBlockOverhead = 32;  // malloc's, and the short vectors and strings that a struct points to.
constexpr size_t kTensorOverhead = 160;
constexpr size_t kKernelBytes = 256;
constexpr size_t kEpilogueBytesPerColumn = 3 * sizeof(float);

// A smaller tensor is counted with each node that has it, which is cheaper than looking it up.
constexpr size_t kSmallestListed = 256;

}  // namespace

size_t Footprint::AddTensor(const Tensor& tensor) {
  if (!tensor) return 0;
  size_t bytes = tensor.byte_size();
  if (blocks_.contains(tensor.bytes())) return kTensorOverhead;
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) bytes += text.size();
  }
  if (bytes < kSmallestListed) return kTensorOverhead + bytes;
  Add(tensor.bytes(), bytes);
  return kTensorOverhead;
}

size_t Footprint::AddNode(const FlowNode& node) {
  size_t bytes = node.name.size() + node.inputs.size() * sizeof(Port) + 4 * kBlockOverhead +
                 node.attrs.size() * sizeof(AttrMap::Entry);
  for (const auto& [name, attr] : node.attrs) {
    if (const auto* constant = attr.get_if<std::shared_ptr<const Constant>>())
      bytes += AddTensor((*constant)->elements);
  }
  for (const TensorInfo& output : node.outputs) bytes += sizeof(TensorInfo) + kBlockOverhead + AddTensor(output.value);
  for (const std::shared_ptr<const Flow>& body : node.bodies) {
    if (body) Add(*body);
  }
  return bytes;
}

void Footprint::Add(const Flow& flow) {
  if (blocks_.contains(&flow)) return;
  size_t bytes = sizeof(Flow) + flow.nodes.capacity() * sizeof(FlowNode);
  for (const FlowNode& node : flow.nodes) bytes += AddNode(node);
  Add(&flow, bytes);
}

void Footprint::Add(const Plan& plan) {
  if (blocks_.contains(&plan.steps)) return;
  Add(plan.flow);
  if (plan.source) Add(*plan.source);
  for (const std::shared_ptr<const Executor>& body : plan.bodies) Add(body->plan());
  size_t bytes = sizeof(Executor) + plan.steps.capacity() * sizeof(Step) +
                 plan.arena_tensors.size() * sizeof(ArenaTensor) + plan.arguments.size() * sizeof(TensorInfo);
  for (const Step& step : plan.steps) {
    bytes += 2 * kBlockOverhead + (step.kernel ? kKernelBytes : 0);
    if (step.offload) step.offload->AddTo(*this);
    if (step.flops == 0) continue;
    const Shape& shape = plan.flow.nodes[step.node].outputs[0].shape;
    if (shape.rank() > 0 && shape[-1] > 0) bytes += shape[-1] * kEpilogueBytesPerColumn;
  }
  Add(&plan.steps, bytes);
}

}  // namespace tensorctl
