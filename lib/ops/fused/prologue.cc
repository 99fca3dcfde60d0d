#include "lib/ops/fused/prologue.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/simd/pixels.h"
#include "lib/ops/fused/constant_filter.h"

namespace tensorctl {
namespace {

Kernel PrologueConvCpu(const PrepareContext& c) {
  const int64_t depth = FilterShape(c.node(), c.shape(0))[-2];
  const int64_t columns = FilterShape(c.node(), c.shape(0))[-1];
  const cpu::Filter filter = ConstantFilter(c, 0, c.node().ParametersAs<FusedParameters>());
  return [plan = cpu::GemmPlan::OfMadeRows(c.output(0).shape.size() / columns, depth, columns), depth,
          weights = cpu::WeightsIn(filter, filter.Matrix(columns)),
          parameters = std::static_pointer_cast<const PrologueParameters>(c.node().parameters),
          pieces = static_cast<int>(c.attrs().Int("N")), writer = EpilogueWriter(c, columns)](RunContext& r) {
    const auto make_rows = [&](int64_t first, int64_t count, float* rows) {
      cpu::Destination to{rows, depth, &parameters->prologue};
      for (int i = 1; i <= pieces; ++i) {
        const int64_t channels = r.input(i).dim(-1);
        cpu::FinishPixels(r.input(i).data<float>() + first * channels, count, channels, to);
        to = to.At(0, channels);
      }
    };
    plan.Run(make_rows, *weights, writer.To(r, r.output(0)));
  };
}

double PrologueConvFlops(const PrepareContext& c) {
  return 2.0 * static_cast<double>(c.output(0).shape.size()) *
         static_cast<double>(FilterShape(c.node(), c.shape(0))[-2]);
}

constexpr OpDef kOps[] = {
    // No piece is a constant, so only the filter may be unaligned.
    {"@PrologueConv", "filter: float32; pieces: N * float32; residual: residuals * float32", "output: float32",
     "N: int >= 1; residuals: int", ApplyFusedShape, PrologueConvCpu, kReadsUnaligned, 0, PrologueConvFlops},
};

}  // namespace

std::string PrologueParameters::Describe() const {
  return fmt::format("before, an {}; {}", FusedParameters(prologue, {}).Describe(), FusedParameters::Describe());
}

std::span<const OpDef> PrologueOps() { return kOps; }

}  // namespace tensorctl
