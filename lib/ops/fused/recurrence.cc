// The fused ops of a recurrent layer's step.
#include "lib/ops/fused/recurrence.h"

#include "lib/ops/fused/constant_filter.h"
#include "lib/ops/fused/elementwise.h"

namespace tensorctl {
namespace {

constexpr int kFirstOperand = 2;

const CellParameters& CellOf(const NodeContext& c) { return *c.node().ParametersAs<CellParameters>(); }

void InferCell(InferContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, {CellOf(c).layout.rows, CellOf(c).layout.width});
}

Kernel CellCpu(const PrepareContext& c) {
  return [plan = cpu::CellPlan(CellOf(c).layout, ConstantFilter(c, 1, c.node().ParametersAs<FusedParameters>())),
          operands = static_cast<int>(c.attrs().Int("N")), columns = FilterShape(c.node(), c.shape(1))[1],
          epilogue = CellOf(c).epilogue, residual = ResidualInput(c)](RunContext& r) {
    Tensor aligned[cpu::CellLayout::kMostValues];
    const float* inputs[cpu::CellLayout::kMostValues];
    float* results[cpu::CellLayout::kMostValues];
    for (int i = 0; i < operands; ++i) inputs[i] = (aligned[i] = r.input(kFirstOperand + i).Aligned()).data<float>();
    for (int i = 0; i < r.num_outputs(); ++i) results[i] = r.output(i).mutable_data<float>();
    plan.Run(r.input(0).Aligned().data<float>(),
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
  std::string text = fmt::format("{}; {} gates", FusedParameters::Describe(), layout.gates);
  for (const cpu::CellLayout::Program& program : layout.programs) text += "; " + ToString(program.instructions);
  return text;
}

std::span<const OpDef> RecurrenceOps() { return kOps; }

}  // namespace tensorctl
