// The fused ops of a recurrent layer's step.
#include "lib/ops/fused/recurrence.h"

#include "kernels/cpu/cell.h"
#include "lib/ops/fused/constant_filter.h"
#include "lib/ops/fused/elementwise.h"

namespace tensorctl {
namespace {

constexpr int kFirstOperand = 2;

const CellParameters& CellOf(const NodeContext& c) { return *c.node().ParametersAs<CellParameters>(); }

Shape GateShape(const NodeContext& c) { return {c.shape(0)[0], c.shape(1)[1] / CellOf(c).gates}; }

void InferCell(InferContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, GateShape(c));
}

Kernel CellCpu(const PrepareContext& c) {
  const Shape gate = GateShape(c);
  const int64_t gates = CellOf(c).gates;
  const auto operands = static_cast<int>(c.attrs().Int("N"));
  std::vector<cpu::CellPlan::Program> programs;
  for (const auto& [instructions, inputs] : CellOf(c).programs) {
    std::vector<Shape> shapes;
    for (const int value : inputs) {
      const bool is_operand = gates <= value && value < gates + operands;
      shapes.push_back(is_operand ? c.shape(static_cast<int>(kFirstOperand + value - gates)) : gate);
    }
    programs.push_back({{instructions, gate, shapes}, inputs});
  }
  const cpu::Filter filter = ConstantFilter(c, 1);
  const int64_t depth = c.shape(1)[0];
  const int64_t columns = c.shape(1)[1];
  return [plan = cpu::CellPlan(gate[0], depth, gates, gate[1], std::move(programs)), operands, columns,
          weights = cpu::WeightsIn(filter, {filter.tensor.bytes(), depth, columns, columns, 1}),
          epilogue = CellOf(c).epilogue, residual = ResidualInput(c)](RunContext& r) {
    Tensor aligned[cpu::CellPlan::kMostValues];
    const float* inputs[cpu::CellPlan::kMostValues];
    float* results[cpu::CellPlan::kMostValues];
    for (int i = 0; i < operands; ++i) inputs[i] = (aligned[i] = r.input(kFirstOperand + i).Aligned()).data<float>();
    for (int i = 0; i < r.num_outputs(); ++i) results[i] = r.output(i).mutable_data<float>();
    plan.Run(r.input(0).Aligned().data<float>(), *weights,
             {nullptr, columns, &epilogue, residual >= 0 ? r.input(residual).data<float>() : nullptr},
             {inputs, static_cast<size_t>(operands)}, {results, static_cast<size_t>(r.num_outputs())});
  };
}

double CellFlops(const PrepareContext& c) { return 2.0 * static_cast<double>(c.shape(0)[0] * c.shape(1).size()); }

void InferRow(InferContext& c) { c.set_shape(0, c.shape(0).Slice(1)); }

Kernel RowCpu(const PrepareContext& c) {
  const Shape& row = c.output(0).shape;
  return [row, size = row.size()](RunContext& r) {
    const int64_t index = r.input(1).ToInt();
    Require(0 <= index && index < r.input(0).dim(0), "index {} is out of range for a list of {} elements", index,
            r.input(0).dim(0));
    if (size != kUnknownDim) return r.set_output(0, r.input(0).Part(index * size, row));
    const Shape shape = r.input(0).shape().Slice(1);
    r.set_output(0, r.input(0).Part(index * shape.size(), shape));
  };
}

constexpr OpDef kOps[] = {
    {"@Cell", "input: float32; weights: float32; operands: N * float32; residual: residuals * float32",
     "outputs: results * float32", "N: int; residuals: int; results: int", InferCell, CellCpu, kReadsUnaligned, 0,
     CellFlops},
    // One step of a sequence, with no copy.
    {"@Row", "sequence: float32; index: int32", "row: float32", "", InferRow, RowCpu, kKeepsTensors | kAnyShape},
};

}  // namespace

std::string CellParameters::Describe() const {
  std::string text = fmt::format("{}; {} gates", FusedParameters::Describe(), gates);
  for (const Program& program : programs) text += "; " + ToString(program.instructions);
  return text;
}

std::span<const OpDef> RecurrenceOps() { return kOps; }

}  // namespace tensorctl
