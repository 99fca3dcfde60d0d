#include "lib/ops/fused/separable.h"

#include "kernels/cpu/separable.h"
#include "lib/ops/fused/constant_filter.h"
#include "lib/ops/nn/sliding.h"

namespace tensorctl {
namespace {

const SeparableParameters& BlockOf(const NodeContext& c) { return *c.node().ParametersAs<SeparableParameters>(); }

cpu::SeparableStages StagesOf(const PrepareContext& c) {
  std::optional<cpu::ConvStage> stages[3];
  for (int i = 0, input = 1; i < std::ssize(stages); ++i) {
    if (const auto& stage = BlockOf(c).stages[i])
      stages[i] = {stage->shape, ConstantFilter(c, input++, stage->fused.get()), stage->fused->epilogue};
  }
  return {std::move(stages[0]), std::move(*stages[1]), std::move(stages[2])};
}

void InferSeparable(InferContext& c) {
  c.set_shape(0, BlockOf(c).shape);
  if (c.num_outputs() > 1) c.set_shape(1, BlockOf(c).mean_shape);
}

Kernel SeparableCpu(const PrepareContext& c) {
  return [run = cpu::PrepareSeparable(StagesOf(c)), residual = ResidualInput(c)](RunContext& r) {
    run(r.input(0).Aligned().data<float>(), residual >= 0 ? r.input(residual).data<float>() : nullptr,
        r.output(0).mutable_data<float>(), r.num_outputs() > 1 ? r.output(1).mutable_data<float>() : nullptr);
  };
}

double SeparableFlops(const PrepareContext& c) {
  double flops = 0;
  for (const auto& stage : BlockOf(c).stages) flops += stage ? stage->shape.flops() : 0;
  return flops;
}

constexpr OpDef kOps[] = {
    {"@Separable", "input: float32; filters: stages * float32; residual: residuals * float32",
     "output: float32; means: averages * float32", "stages: int; residuals: int; averages: int", InferSeparable,
     SeparableCpu, kReadsUnaligned, 0, SeparableFlops},
};

}  // namespace

std::string SeparableParameters::Describe() const {
  constexpr std::string_view kNames[] = {"expand", "depthwise", "project"};
  std::string text;
  for (size_t i = 0; i < stages.size(); ++i) {
    if (stages[i]) text += fmt::format("{}{} {}", text.empty() ? "" : "; ", kNames[i], stages[i]->fused->Describe());
  }
  return text;
}

ConvShape StageShape(const AttrMap& attrs, bool is_depthwise, const Shape& image, const Shape& filter) {
  const ImageFormat format(attrs, 4);
  const Window window =
      SlideWindow(attrs, format, image, filter.dims(), format.Spatial(attrs.Ints("strides"), "strides"));
  return {window, is_depthwise ? filter[2] * filter[3] : filter[3], image[3] / (is_depthwise ? 1 : filter[2])};
}

std::span<const OpDef> SeparableOps() { return kOps; }

}  // namespace tensorctl
