#include "lib/ops/core/delegate.h"

#include "lib/ops/core/evaluate.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {

Delegate::Delegate(const NodeContext& caller, std::string_view op, std::initializer_list<std::string_view> forwarded)
    : node_{caller.node().name, FindOp(op)}, environment_(&caller.environment()) {
  if (node_.op == nullptr) FailUnsupported("it needs {}, which is not supported", op);
  for (const std::string_view name : forwarded) node_.attrs.Set(name, *caller.attrs().Find(name));
}

void Delegate::Bind(OpNode& node, NodeState& state) const {
  CompleteAttrs(node, static_cast<int>(state.inputs.size()));
  std::vector<DType> dtypes;
  dtypes.reserve(state.inputs.size());
  for (const TensorInfo& input : state.inputs) dtypes.push_back(input.dtype);
  for (const DType dtype : BindTypes(node, dtypes)) state.outputs.push_back({dtype});
  state.node = &node;
  state.environment = environment_;
  tensorctl::Infer(state);
}

TensorInfo Delegate::Infer(std::vector<TensorInfo> inputs) const {
  OpNode node = node_;
  NodeState state{.inputs = std::move(inputs)};
  Bind(node, state);
  return state.outputs[0];
}

Tensor Delegate::Run(std::vector<Tensor> inputs) const {
  OpNode node = node_;
  NodeState state{.run_values = inputs};
  for (const Tensor& input : inputs) state.inputs.push_back(TensorInfo::OfShape(input));
  Bind(node, state);
  return RunKernel(PrepareKernel(state), std::move(inputs), state.outputs, nullptr)[0];
}

}  // namespace tensorctl
