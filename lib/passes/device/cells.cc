// Each thread then takes a share of the hidden units, or of the batch, through the whole step. The gates may be cut by
// a Split or by slices, and so may the other operands, as a GRU's inputs are.
//
//   i, f, c, o = Split(@Dense(h, w)); @Elementwise(f, i, c, state); @Elementwise(o, ...)   =>   @Cell(h, w, state)
#include <algorithm>
#include <map>
#include <set>

#include "lib/ops/fused/elementwise.h"
#include "lib/ops/fused/recurrence.h"
#include "lib/passes/views.h"

namespace tensorctl {
namespace {

bool IsMatMulOfMatrices(const Editor& editor, int index) {
  const FlowNode& node = editor.node(index);
  if (!editor.IsSound(index, ops::kDense)) return false;
  const Shape& input = editor.info(node.inputs[0]).shape;
  return input.rank() == 2 && input.size() > 0 &&
         node.outputs[0].shape == Shape{input[0], FilterShape(node, editor.info(node.inputs[1]).shape)[1]};
}

class CellFuser {
 public:
  CellFuser(Editor& editor, int matmul) : editor_(editor), matmul_(matmul) {}

  void Run() {
    if (!FindGates() || !FindMembers()) return;
    const FlowNode& matmul = editor_.node(matmul_);
    auto cell = std::make_shared<CellParameters>(*matmul.ParametersAs<FusedParameters>());
    cell->layout = {gate_[0], editor_.info(matmul.inputs[0]).shape[1], gate_count_, gate_[1]};
    std::vector<Port> tensors;
    for (const Port port : operands_) cell->layout.operands.push_back(Locate(port, tensors));
    std::vector<Port> results;
    for (const int member : members_) {
      cpu::CellLayout::Program& program = cell->layout.programs.emplace_back();
      program.instructions = ProgramOf(editor_.node(member));
      for (const Port port : editor_.node(member).inputs) program.inputs.push_back(NumberOf(port));
      results.push_back({member, 0});
    }
    std::vector<Port> inputs = matmul.inputs;
    inputs.insert(inputs.begin() + 2, tensors.begin(), tensors.end());
    AttrMap attrs = {
        {"N", std::ssize(tensors)}, {"results", std::ssize(members_)}, {"residuals", matmul.attrs.Int("residuals")}};
    editor_.FuseAll(matmul_, results, {ops::kCell, std::move(inputs), std::move(attrs), std::move(cell)});
  }

 private:
  // Nothing unless each row of a gate-shaped view is one run.
  std::optional<int64_t> RowStride(const StridedView& view) const {
    const std::optional<std::vector<StridedView>> axes = view.AlongAxes(gate_);
    return axes && (*axes)[1].OnlyStride(1) == 1 ? (*axes)[0].OnlyStride(0) : std::nullopt;
  }

  bool FindGates() {
    const Shape& whole = editor_.info({matmul_, 0}).shape;
    if (editor_.IsExposed(matmul_)) return false;
    for (const int cut : editor_.ReadersOf(matmul_)) {
      if (editor_.IsExposed(cut) || editor_.node(cut).outputs.empty()) return false;
      if (gates_.empty()) gate_ = editor_.info({cut, 0}).shape;
      if (gate_.rank() != 2 || gate_[0] != whole[0] || gate_[1] <= 0 || whole[1] % gate_[1] != 0) return false;
      gate_count_ = whole[1] / gate_[1];
      for (int k = 0; k < std::ssize(editor_.node(cut).outputs); ++k) {
        const std::optional<Placement> placement = PlacementInInput(editor_, {cut, k});
        if (!placement || editor_.info({cut, k}).shape != gate_ || placement->view.offset % gate_[1] != 0 ||
            RowStride(placement->view) != (gate_[0] > 1 ? whole[1] : 0))
          return false;
        gates_[{cut, k}] = static_cast<int>(placement->view.offset / gate_[1]);
      }
      std::ranges::copy(editor_.ReadersOf(cut), std::inserter(gate_readers_, gate_readers_.end()));
    }
    return 1 < gate_count_ && gate_count_ <= cpu::CellLayout::kMostGates;
  }

  // All that read a gate, and what else follows from those and fits, such as a mask.
  bool FindMembers() {
    for (std::set<int> waiting = gate_readers_; !waiting.empty();) {
      const int node = waiting.extract(waiting.begin()).value();
      if (Admit(node)) {
        std::ranges::copy(editor_.ReadersOf(node), std::inserter(waiting, waiting.end()));
      } else if (gate_readers_.contains(node)) {
        return false;
      }
    }
    return true;
  }

  bool Admit(int member) {
    const FlowNode& node = editor_.node(member);
    if (!editor_.IsSound(member, ops::kElementwise) || node.outputs[0].shape != gate_ || !node.control_inputs.empty())
      return false;
    std::vector<Port> operands = operands_;
    for (const Port port : node.inputs) {
      if (gates_.contains(port) || std::ranges::count(members_, port.node) > 0) continue;
      int steps = 24;
      if (!editor_.info(port).shape.is_known() || !Precedes(port.node, steps)) return false;
      if (std::ranges::count(operands, port) == 0) operands.push_back(port);
    }
    if (gate_count_ + std::ssize(operands) + std::ssize(members_) >= cpu::CellLayout::kMostValues) return false;
    operands_ = std::move(operands);
    members_.push_back(member);
    return true;
  }

  // Whether the node can be computed before the matmul. The search is short, and says no if it is cut off.
  bool Precedes(int node, int& steps) const {
    if (node < matmul_) return true;
    if (node == matmul_ || --steps < 0 || !editor_.node(node).control_inputs.empty()) return false;
    return std::ranges::all_of(editor_.node(node).inputs, [&](Port port) { return Precedes(port.node, steps); });
  }

  // Adds the tensor that holds the operand to `tensors`, unless it is there.
  cpu::CellOperand Locate(Port port, std::vector<Port>& tensors) const {
    const Shape& shape = editor_.info(port).shape;
    const int64_t columns = shape.rank() > 0 ? shape[-1] : 1;
    cpu::CellOperand operand{.row_stride = shape.size() > columns ? columns : 0, .is_per_row = columns < gate_[1]};
    const std::optional<Placement> placement = shape == gate_ ? PlacementInInput(editor_, port) : std::nullopt;
    if (const std::optional<int64_t> stride = placement ? RowStride(placement->view) : std::nullopt) {
      port = placement->source;
      operand = {.offset = placement->view.offset, .row_stride = *stride};
    }
    operand.tensor = static_cast<int>(std::ranges::find(tensors, port) - tensors.begin());
    if (operand.tensor == std::ssize(tensors)) tensors.push_back(port);
    return operand;
  }

  int NumberOf(Port port) const {
    if (const auto gate = gates_.find(port); gate != gates_.end()) return gate->second;
    const int64_t operand = std::ranges::find(operands_, port) - operands_.begin();
    const int64_t result =
        operand == std::ssize(operands_) ? std::ranges::find(members_, port.node) - members_.begin() : 0;
    return static_cast<int>(gate_count_ + operand + result);
  }

  Editor& editor_;
  int matmul_;
  Shape gate_;
  int64_t gate_count_ = 0;
  std::map<Port, int> gates_;  // With their numbers.
  std::set<int> gate_readers_;
  std::vector<int> members_;  // In order.
  std::vector<Port> operands_;
};

}  // namespace

// From the last node back, so that what lies before a matmul is still in its order.
void FuseCells(Editor& editor) {
  for (int i = editor.size() - 1; i >= 0; --i) {
    if (IsMatMulOfMatrices(editor, i)) CellFuser(editor, i).Run();
  }
}

}  // namespace tensorctl
