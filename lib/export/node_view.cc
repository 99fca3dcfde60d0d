#include "lib/export/node_view.h"

#include <algorithm>

#include "lib/analysis/propagate.h"
#include "lib/base/cast.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/core/evaluate.h"
#include "lib/ops/core/signature.h"

namespace tensorctl::exporter {
namespace {

std::string InputName(const FlowNode& node, int input) {
  return ArgName(SignatureOf(*node.op).inputs, node.attrs, input);
}

}  // namespace

FlowIndex::FlowIndex(const Flow& flow) : flow_(flow), uses_(flow.nodes.size()) {
  for (size_t i = 0; i < flow.nodes.size(); ++i) uses_[i].resize(flow.nodes[i].outputs.size());
  const auto add = [&](int user, const std::vector<Port>& ports) {
    for (int k = 0; k < std::ssize(ports); ++k) uses_[ports[k].node][ports[k].output].push_back({user, k});
  };
  for (int i = 0; i < std::ssize(flow.nodes); ++i) add(i, flow.nodes[i].inputs);
  add(kResult, flow.outputs);
}

std::optional<int> FlowIndex::ArgumentAt(Port port) const {
  if (!flow_.nodes[port.node].Is(ops::kInput)) return std::nullopt;
  return static_cast<int>(std::ranges::find(flow_.inputs, port.node) - flow_.inputs.begin());
}

int NodeView::rank(int input) const {
  if (!shape(input).has_rank())
    FailUnsupported("the rank of its input {} is not known; --shape may settle it", InputName(node(), input));
  return shape(input).rank();
}

Tensor NodeView::ValueAt(int input) const { return in(input).value ? in(input).value.Aligned() : Tensor(); }

Tensor NodeView::ConstantAt(int input) const {
  if (!in(input).value) FailUnsupported("its input {} must be a constant", InputName(node(), input));
  return ValueAt(input);
}

std::optional<double> NodeView::NumberAt(int input) const {
  if (!in(input).value || shape(input).size() != 1 || !(kReals | kHalves).contains(dtype(input))) return std::nullopt;
  return Cast(ValueAt(input), DType::kFloat64).scalar<double>();
}

Ints NodeView::AxesAt(int input) const {
  Ints axes = IntsAt(input);
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, rank());
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

std::optional<NodeView> NodeView::OnlyReader(int output) const {
  const std::span<const FlowIndex::Use> uses = index_->UsesOf({number_, output});
  if (uses.size() != 1 || uses[0].node == FlowIndex::kResult) return std::nullopt;
  return NodeView(*index_, uses[0].node);
}

std::vector<Tensor> ComputeOp(OpHandle op, const std::vector<Tensor>& inputs, AttrMap attrs) {
  Flow flow;
  std::vector<Port> ports;
  ports.reserve(inputs.size());
  std::vector<Tensor> aligned;
  for (const Tensor& input : inputs)
    ports.push_back(flow.Add(MakeConstant("input", aligned.emplace_back(input.Aligned()))));
  FlowNode node = MakeNode(std::string(op.name), op, std::move(ports), std::move(attrs));
  BindNodeTypes(flow, node);
  const Environment environment;
  NodeState state = StateOf(flow, node, environment);
  Infer(state);
  return RunKernel(PrepareKernel(state), std::move(aligned), state.outputs, nullptr);
}

Tensor Transposed(const Tensor& value, const Ints& permutation) {
  if (std::ranges::is_sorted(permutation)) return value;
  return ComputeOp(ops::kTranspose, {value, Tensor::Vector(permutation)})[0];
}

}  // namespace tensorctl::exporter
