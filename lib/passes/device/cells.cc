// Each thread then takes a share of the hidden units through the whole step.
//
//   i, f, c, o = Split(@Dense(h, w)); @Elementwise(f, i, c, state); @Elementwise(o, ...)   =>   @Cell(h, w, state)
#include <algorithm>

#include "kernels/cpu/cell.h"
#include "lib/ops/fused/elementwise.h"
#include "lib/ops/fused/recurrence.h"
#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

// With more rows a matmul splits well by itself, and threads meet seldom enough.
constexpr int64_t kMostRows = 16;

bool IsMatMulOfMatrices(const Editor& editor, int index) {
  const FlowNode& node = editor.node(index);
  if (!editor.IsSound(index, ops::kDense) || node.attrs.Bool("transposed")) return false;
  const Shape& input = editor.info(node.inputs[0]).shape;
  return input.rank() == 2 && input.size() > 0 && input[0] <= kMostRows &&
         node.outputs[0].shape == Shape{input[0], editor.info(node.inputs[1]).shape[1]};
}

class CellFuser {
 public:
  CellFuser(Editor& editor, int matmul, int split)
      : editor_(editor),
        matmul_(matmul),
        split_(split),
        gate_(editor.info({split, 0}).shape),
        members_(editor.ReadersOf(split)) {}

  void Run() {
    members_.erase(std::unique(members_.begin(), members_.end()), members_.end());
    if (gate_[1] % cpu::CellPlan::kUnit != 0 || !std::ranges::all_of(members_, [&](int node) { return Admit(node); }))
      return;
    const auto gates = std::ssize(editor_.node(split_).outputs);
    if (gates + std::ssize(operands_) + std::ssize(members_) > cpu::CellPlan::kMostValues) return;

    const FlowNode& matmul = editor_.node(matmul_);
    auto cell = std::make_shared<CellParameters>(*matmul.ParametersAs<FusedParameters>());
    cell->gates = gates;
    std::vector<Port> results;
    for (const int member : members_) {
      CellParameters::Program& program = cell->programs.emplace_back();
      program.instructions = ProgramOf(editor_.node(member));
      for (const Port port : editor_.node(member).inputs) program.inputs.push_back(NumberOf(port, gates));
      results.push_back({member, 0});
    }
    std::vector<Port> inputs = matmul.inputs;
    inputs.insert(inputs.begin() + 2, operands_.begin(), operands_.end());
    AttrMap attrs = {
        {"N", std::ssize(operands_)}, {"results", std::ssize(members_)}, {"residuals", matmul.attrs.Int("residuals")}};
    const int fused = editor_.Add(matmul_, {ops::kCell, std::move(inputs), std::move(attrs), std::move(cell)}).node;
    editor_.Absorb(fused, std::move(results));
    for (int k = 0; k < std::ssize(members_); ++k) {
      const Port result{fused, k};
      editor_.Rebuild(members_[k], {ops::kIdentity, {result}});
      editor_.ReplaceUses(members_[k], {&result, 1});
    }
  }

 private:
  int NumberOf(Port port, int64_t gates) const {
    if (port.node == split_) return port.output;
    const int64_t operand = std::ranges::find(operands_, port) - operands_.begin();
    const int64_t result =
        operand == std::ssize(operands_) ? std::ranges::find(members_, port.node) - members_.begin() : 0;
    return static_cast<int>(gates + operand + result);
  }

  // Whether the node can be computed before the split. The search is short, and says no if it is cut off.
  bool Precedes(int node, int& steps) const {
    if (node < matmul_) return true;
    if (node == split_ || --steps < 0 || !editor_.node(node).control_inputs.empty()) return false;
    return std::ranges::all_of(editor_.node(node).inputs, [&](Port port) { return Precedes(port.node, steps); });
  }

  bool Admit(int member) {
    const FlowNode& node = editor_.node(member);
    if (!editor_.IsSound(member, ops::kElementwise) || node.outputs[0].shape != gate_ || !node.control_inputs.empty())
      return false;
    for (const Port port : node.inputs) {
      if (port.node == split_ || std::ranges::binary_search(members_, port.node)) continue;
      int steps = 16;
      if (!editor_.info(port).shape.is_known() || !Precedes(port.node, steps)) return false;
      if (std::ranges::count(operands_, port) == 0) operands_.push_back(port);
    }
    return true;
  }

  Editor& editor_;
  int matmul_;
  int split_;
  Shape gate_;
  std::vector<int> members_;  // The nodes that read a gate, in order.
  std::vector<Port> operands_;
};

}  // namespace

// From the last node back, so that what lies before a matmul is still in its order.
void FuseCells(Editor& editor) {
  for (int i = editor.size() - 1; i >= 0; --i) {
    if (!IsMatMulOfMatrices(editor, i)) continue;
    const int split = editor.OnlyReader(i);
    if (!editor.IsSound(split, ops::kSplit) || editor.IsExposed(split)) continue;
    const Shape& gate = editor.info({split, 0}).shape;
    if (editor.ConstantAt(editor.node(split).inputs[0]) != nullptr && gate.is_known() &&
        gate[0] == editor.info({i, 0}).shape[0])
      CellFuser(editor, i, split).Run();
  }
}

}  // namespace tensorctl
