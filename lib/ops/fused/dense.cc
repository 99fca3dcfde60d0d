#include "lib/ops/fused/dense.h"

#include "kernels/cpu/bfloat16_convolution.h"
#include "kernels/cpu/gemm.h"
#include "lib/base/parallel.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/fused/constant_filter.h"

namespace tensorctl {
namespace {

// The last axis of input 0 meets the first of a constant matrix, or its last if that is transposed.
struct DenseGemm {
  DenseGemm(const PrepareContext& c, int input, bool is_transposed)
      : depth(c.shape(input)[is_transposed ? 1 : 0]),
        columns(c.shape(input)[is_transposed ? 0 : 1]),
        plan(cpu::RowLayout::Strided(c.shape(0).size() / depth, depth), std::array{cpu::Segment{0, depth}}, columns,
             ThreadCount()) {
    const cpu::Filter filter = ConstantFilter(c, input);
    weights = cpu::WeightsIn(
        filter, {filter.tensor.bytes(), depth, columns, is_transposed ? 1 : columns, is_transposed ? depth : 1});
  }

  int64_t depth;
  int64_t columns;
  cpu::GemmPlan plan;
  std::shared_ptr<const cpu::Weights> weights;
};

int64_t DenseColumns(const NodeContext& c) { return c.shape(1)[c.attrs().Bool("transposed") ? 0 : 1]; }

void InferDense(InferContext& c) {
  const int64_t depth = c.shape(1)[c.attrs().Bool("transposed") ? 1 : 0];
  Require(Compatible(c.shape(0)[-1], depth), "cannot multiply {} by {}", c.shape(0), c.shape(1));
  c.set_shape(0, c.shape(0).Slice(0, -1) + Shape{DenseColumns(c)});
  ApplyFusedShape(c);
}

Kernel DenseCpu(const PrepareContext& c) {
  const ConvShape shape{{.batch = c.shape(0).Slice(0, -1).size(), .channels = c.shape(0)[-1]}, DenseColumns(c)};
  if (c.environment().rounds_to_bfloat16 && cpu::SuitsBFloat16(shape)) {
    return [multiply =
                cpu::PrepareBFloat16Convolution(shape, ConstantFilter(c, 1, c.node().ParametersAs<FusedParameters>())),
            writer = EpilogueWriter(c, shape.filters)](RunContext& r) {
      multiply(r.input(0).Aligned().data<float>(), writer.To(r, r.output(0)));
    };
  }
  return [gemm = DenseGemm(c, 1, c.attrs().Bool("transposed")),
          writer = EpilogueWriter(c, DenseColumns(c))](RunContext& r) {
    gemm.plan.Run(r.input(0).Aligned().data<float>(), *gemm.weights, writer.To(r, r.output(0)));
  };
}

double DenseFlops(const PrepareContext& c) {
  return 2.0 * static_cast<double>(c.shape(0).size()) * static_cast<double>(DenseColumns(c));
}

const std::vector<SiblingParameters::Sibling>& SiblingsOf(const NodeContext& c) {
  return c.node().ParametersAs<SiblingParameters>()->siblings;
}

void InferDenses(InferContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, SiblingsOf(c)[i].shape);
}

Kernel DensesCpu(const PrepareContext& c) {
  std::vector<DenseGemm> gemms;
  gemms.reserve(c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) gemms.emplace_back(c, 1 + i, SiblingsOf(c)[i].is_transposed);
  return [gemms = std::move(gemms), siblings = SiblingsOf(c)](RunContext& r) {
    cpu::GemmPlan::Sibling jobs[cpu::GemmPlan::kMostSiblings];
    for (int i = 0; i < r.num_outputs(); ++i) {
      jobs[i] = {&gemms[i].plan,
                 gemms[i].weights.get(),
                 {r.output(i).mutable_data<float>(), gemms[i].columns, &siblings[i].fused->epilogue}};
    }
    cpu::GemmPlan::RunTogether(r.input(0).Aligned().data<float>(), {jobs, gemms.size()});
  };
}

double DensesFlops(const PrepareContext& c) {
  int64_t columns = 0;
  for (int i = 0; i < c.num_outputs(); ++i) columns += c.shape(1 + i)[SiblingsOf(c)[i].is_transposed ? 0 : 1];
  return 2.0 * static_cast<double>(c.shape(0).size()) * static_cast<double>(columns);
}

constexpr OpDef kOps[] = {
    {"@Dense", "input: T; weights: T; residual: residuals * T", "output: T",
     "T: {float32}; transposed: bool; residuals: int", InferDense, DenseCpu, kReadsUnaligned, 0, DenseFlops},
    {"@Denses", "input: float32; weights: N * float32", "outputs: N * float32", "N: int >= 1", InferDenses, DensesCpu,
     kReadsUnaligned, 0, DensesFlops},
};

}  // namespace

std::string SiblingParameters::Describe() const {
  std::string text;
  for (const Sibling& sibling : siblings) text += (text.empty() ? "" : "; ") + sibling.fused->Describe();
  return text;
}

std::span<const OpDef> DenseOps() { return kOps; }

}  // namespace tensorctl
