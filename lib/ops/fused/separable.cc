#include "lib/ops/fused/separable.h"

#include "kernels/cpu/separable.h"
#include "lib/ops/fused/epilogue.h"
#include "lib/ops/nn/sliding.h"

namespace tensorctl {
namespace {

cpu::SeparableStages StagesOf(const PrepareContext& c) {
  std::optional<cpu::ConvStage> stages[std::size(kSeparableStages)];
  Shape image = c.shape(0);
  for (int i = 0, input = 1; i < std::ssize(stages); ++i) {
    const auto* stage = c.attrs().FindAs<FunctionName>(kSeparableStages[i]);
    if (stage == nullptr) continue;
    const ConvShape shape = StageShape(*stage->attrs, i == 1, image, c.shape(input));
    stages[i] = {shape, ConstantFilter(c, input++), EpilogueOf(*stage->attrs)};
    image = ResultOf(shape);
  }
  return {std::move(stages[0]), std::move(*stages[1]), std::move(stages[2])};
}

void InferSeparable(InferContext& c) {
  ApplyFusedShape(c);
  if (c.num_outputs() > 1) c.set_shape(1, c.attrs().ShapeValue("mean_shape"));
}

Kernel SeparableCpu(const PrepareContext& c) {
  return [run = cpu::PrepareSeparable(StagesOf(c)), residual = ResidualInput(c)](RunContext& r) {
    run(r.input(0).Aligned().data<float>(), residual >= 0 ? r.input(residual).data<float>() : nullptr,
        r.output(0).mutable_data<float>(), r.num_outputs() > 1 ? r.output(1).mutable_data<float>() : nullptr);
  };
}

double SeparableFlops(const PrepareContext& c) { return c.attrs().Float("flops"); }

constexpr OpDef kOps[] = {
    {kSeparableOp, "input: float32; filters: stages * float32; residual: residuals * float32",
     "output: float32; means: averages * float32",
     "stages: int; residuals: int; averages: int; shape: shape; mean_shape: shape = unknown; flops: float",
     InferSeparable, SeparableCpu, kReadsUnaligned, 0, SeparableFlops},
};

}  // namespace

ConvShape StageShape(const AttrMap& attrs, bool is_depthwise, const Shape& image, const Shape& filter) {
  const ImageFormat format(attrs, 4);
  const Window window =
      SlideWindow(attrs, format, image, filter.dims(), format.Spatial(attrs.Ints("strides"), "strides"));
  return {window, is_depthwise ? filter[2] * filter[3] : filter[3], image[3] / (is_depthwise ? 1 : filter[2])};
}

std::span<const OpDef> SeparableOps() { return kOps; }

}  // namespace tensorctl
