#include "lib/runtime/numeric_check.h"

#include <algorithm>

#include "lib/base/elements.h"
#include "lib/base/value_range.h"

namespace tensorctl {
namespace {

struct Observed {
  DType dtype;
  Shape shape;
  ValueRange range;
};

Observed Observe(const Tensor& tensor) { return {tensor.dtype(), tensor.shape(), RangeOf(tensor)}; }

std::string Described(const Observed& tensor) {
  const std::string range = ToString(tensor.range);
  return fmt::format("{} {}{}{}", tensor.dtype, tensor.shape, range.empty() ? "" : ": ", range);
}

// A kernel need not write an output that nothing reads.
bool IsReadLater(const Flow& flow, Port port) {
  const auto reads = [&](const FlowNode& node) { return std::ranges::count(node.inputs, port) > 0; };
  return std::ranges::count(flow.outputs, port) > 0 || std::ranges::any_of(flow.nodes, reads);
}

// The feed, the weight or the node that made it.
std::string SourceName(const Flow& flow, Port port) {
  while (flow.nodes[port.node].Is(ops::kIdentity) && !flow.nodes[port.node].inputs.empty())
    port = flow.nodes[port.node].inputs[0];
  return TensorNameOf(flow, port);
}

}  // namespace

void RunChecked(const Kernel& kernel, RunContext& context, const Flow& flow, int node, const Tensor* outputs) {
  const FlowNode& own = flow.nodes[node];
  // A body's nodes are checked themselves, and one that only hands values on makes none.
  if (!own.bodies.empty() || own.op->has(kView) || own.Is(OpRole::kRead, ops::kIdentityN)) return kernel(context);
  std::vector<Observed> inputs;  // Now, since the kernel may write over them.
  inputs.reserve(context.num_inputs());
  for (int i = 0; i < context.num_inputs(); ++i) inputs.push_back(Observe(context.input(i)));
  kernel(context);

  const bool was_given_nan = std::ranges::any_of(inputs, [](const Observed& input) { return input.range.nans > 0; });
  const bool was_given_infinity =
      std::ranges::any_of(inputs, [](const Observed& input) { return input.range.infinities > 0; });
  // Masks are made of infinities that are moved about, added and selected. No matmul takes one on purpose.
  const bool may_hand_on_infinity =
      (was_given_infinity && own.op->flops == nullptr) || own.Is(ops::kConst) ||
      std::ranges::any_of(inputs, [](const Observed& input) { return kHandles.contains(input.dtype); });
  for (int k = 0; k < context.num_outputs(); ++k) {
    if (!outputs[k] || !kInexactTypes.contains(outputs[k].dtype())) continue;
    const Observed output = Observe(outputs[k]);
    const bool is_nan = output.range.nans > 0;
    if ((!is_nan && (output.range.infinities == 0 || may_hand_on_infinity)) || !IsReadLater(flow, {node, k})) continue;
    std::vector<std::string> details = {fmt::format("output {}  {}", k, Described(output))};
    for (size_t i = 0; i < inputs.size(); ++i)
      details.push_back(fmt::format("input {}   {}  ({})", i, Described(inputs[i]), SourceName(flow, own.inputs[i])));
    throw NonFiniteResult(fmt::format("it {} {}", (is_nan ? was_given_nan : was_given_infinity) ? "is given" : "makes",
                                      is_nan ? "a NaN" : "an infinity"),
                          details);
  }
}

}  // namespace tensorctl
