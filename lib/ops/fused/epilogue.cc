#include "lib/ops/fused/epilogue.h"

#include <cmath>

namespace tensorctl {
namespace {

// All plans use the one in the node's parameters.
std::shared_ptr<const cpu::Epilogue> SharedEpilogue(const NodeContext& c, int64_t columns) {
  const auto* fused = c.node().ParametersAs<FusedParameters>();
  if (fused == nullptr) return std::make_shared<cpu::Epilogue>(columns);
  return {c.node().parameters, &fused->epilogue};
}

}  // namespace

std::string FusedParameters::Describe() const {
  const auto differs = [](const std::vector<float>& values, float from) {
    return std::ranges::count(values, from) < std::ssize(values);
  };
  std::string text = "epilogue:";
  if (differs(epilogue.scale, 1)) text += " scale";
  if (differs(epilogue.bias, 0)) text += " bias";
  if (std::isfinite(epilogue.low) || std::isfinite(epilogue.high))
    text += fmt::format(" clamp({},{})", epilogue.low, epilogue.high);
  return fmt::format("{} {}{}{}{}", text, NameOf(epilogue.activation), epilogue.late_scale.empty() ? "" : " scale",
                     epilogue.late_bias.empty() ? "" : " bias", epilogue.has_late_residual ? " residual" : "");
}

cpu::Epilogue EpilogueOf(const NodeContext& c, int64_t columns) {
  const auto* fused = c.node().ParametersAs<FusedParameters>();
  return fused != nullptr ? fused->epilogue : cpu::Epilogue(columns);
}

int ResidualInput(const NodeContext& c) {
  return c.op().is_internal() && c.attrs().Int("residuals") > 0 ? c.num_inputs() - 1 : -1;
}

EpilogueWriter::EpilogueWriter(const PrepareContext& c, int64_t columns)
    : epilogue_(SharedEpilogue(c, columns)), columns_(columns), residual_(ResidualInput(c)) {}

cpu::Destination EpilogueWriter::To(const RunContext& r, Tensor& out) const {
  return {out.mutable_data<float>(), columns_, epilogue_.get(),
          residual_ >= 0 ? r.input(residual_).data<float>() : nullptr};
}

Shape FilterShape(const OpNode& node, const Shape& stored) {
  const auto* fused = node.ParametersAs<FusedParameters>();
  return fused != nullptr && fused->has_filters_first ? stored.Slice(1) + Shape{stored[0]} : stored;
}

void ApplyFusedShape(InferContext& c) {
  const auto* fused = c.node().ParametersAs<FusedParameters>();
  if (fused != nullptr && fused->shape.has_rank()) c.set_shape(0, fused->shape);
}

}  // namespace tensorctl
