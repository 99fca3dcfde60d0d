#include <algorithm>

#include "kernels/cpu/cell.h"
#include "lib/ops/fused/elementwise.h"
#include "lib/passes/editor.h"
#include "lib/passes/fusions.h"

namespace tensorctl {
namespace {

// With more rows a matmul splits well by itself, and threads meet seldom enough.
constexpr int64_t kMostRows = 16;

bool IsMatMulOfMatrices(const Flow& flow, const FlowNode& node) {
  if (!IsSound(node) || !node.Is("@Dense") || node.attrs.Bool("transposed") || node.attrs.Int("axes") != 1)
    return false;
  const Shape& input = flow.info(node.inputs[0]).shape;
  const Shape& weights = flow.info(node.inputs[1]).shape;
  return input.rank() == 2 && weights.rank() == 2 && input.size() > 0 && input[0] <= kMostRows &&
         node.outputs[0].shape == Shape{input[0], weights[1]};
}

class CellFuser {
 public:
  CellFuser(Flow& flow, const Readers& readers, int matmul, int split)
      : flow_(flow), readers_(readers), matmul_(matmul), split_(split), gate_(flow.info({split, 0}).shape) {}

  void Run() {
    members_ = readers_.of(split_);
    std::ranges::sort(members_);
    members_.erase(std::unique(members_.begin(), members_.end()), members_.end());
    if (gate_[1] % cpu::CellPlan::kUnit != 0 || !std::ranges::all_of(members_, [&](int node) { return Admit(node); }))
      return;
    const auto gates = std::ssize(flow_.nodes[split_].outputs);
    if (gates + std::ssize(operands_) + std::ssize(members_) > cpu::CellPlan::kMostValues) return;

    FlowNode cell = flow_.nodes[matmul_];
    AttrList programs;
    for (const int member : members_) {
      std::vector<int64_t> inputs;
      for (const Port port : flow_.nodes[member].inputs) {
        const int64_t operand = std::ranges::find(operands_, port) - operands_.begin();
        const int64_t result =
            operand == std::ssize(operands_) ? std::ranges::find(members_, port.node) - members_.begin() : 0;
        inputs.push_back(port.node == split_ ? port.output : gates + operand + result);
      }
      AttrMap attrs = flow_.nodes[member].attrs;
      attrs.Set("inputs", Attr::ListOf(inputs));
      programs.emplace_back(FunctionName{"", std::make_shared<AttrMap>(std::move(attrs))});
    }
    InheritControlInputs(cell, flow_.nodes[split_]);
    InheritControlInputs(cell, flow_.nodes[flow_.nodes[split_].inputs[0].node]);
    cell.attrs.Set("programs", std::move(programs));
    cell.attrs.Set("gates", gates);
    cell.attrs.Set("N", std::ssize(operands_));
    cell.attrs.Set("results", std::ssize(members_));
    cell.inputs.insert(cell.inputs.begin() + 2, operands_.begin(), operands_.end());
    Rebuild(cell, "@Cell", cell.inputs, cell.attrs);
    std::ranges::fill(cell.outputs, TensorInfo{DType::kFloat32, gate_});
    const int index = flow_.Add(std::move(cell)).node;
    for (int i = 0; i < std::ssize(members_); ++i)
      Rebuild(flow_.nodes[members_[i]], "Identity", {{index, i}}, {{"T", DType::kFloat32}});
  }

 private:
  // Whether the node can be computed before the split. The search is short, and says no if it is cut off.
  bool Precedes(int node, int& steps) const {
    if (node < matmul_) return true;
    if (node == split_ || --steps < 0 || !flow_.nodes[node].control_inputs.empty()) return false;
    return std::ranges::all_of(flow_.nodes[node].inputs, [&](Port port) { return Precedes(port.node, steps); });
  }

  bool Admit(int member) {
    if (member == Readers::kOutside) return false;
    const FlowNode& node = flow_.nodes[member];
    if (!IsSound(node) || !node.Is(kElementwiseOp) || node.outputs[0].shape != gate_) return false;
    if (!node.control_inputs.empty()) return false;
    for (const Port port : node.inputs) {
      if (port.node == split_ || std::ranges::binary_search(members_, port.node)) continue;
      int steps = 16;
      if (!flow_.info(port).shape.is_known() || !Precedes(port.node, steps)) return false;
      if (std::ranges::count(operands_, port) == 0) operands_.push_back(port);
    }
    return true;
  }

  Flow& flow_;
  const Readers& readers_;
  int matmul_;
  int split_;
  Shape gate_;
  std::vector<int> members_;  // The nodes that read a gate, in order.
  std::vector<Port> operands_;
};

}  // namespace

// From the last node back, so that what lies before a matmul is still in its order.
void FuseCells(Flow& flow) {
  const Readers readers(flow);
  for (int i = static_cast<int>(flow.nodes.size()) - 1; i >= 0; --i) {
    const int split = readers.Only(i);
    if (split == Readers::kOutside || !IsMatMulOfMatrices(flow, flow.nodes[i])) continue;
    const FlowNode& node = flow.nodes[split];
    const bool cuts_columns = IsSound(node) && node.Is("Split") && ConstantAt(flow, node.inputs[0]) != nullptr &&
                              node.outputs[0].shape.is_known() &&
                              node.outputs[0].shape[0] == flow.info({i, 0}).shape[0];
    if (cuts_columns) CellFuser(flow, readers, i, split).Run();
  }
}

}  // namespace tensorctl
