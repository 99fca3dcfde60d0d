#include "lib/ops/fused/epilogue.h"

#include "lib/ops/core/environment.h"

namespace tensorctl {
namespace {

void SetFloats(AttrMap& attrs, std::string_view name, const std::vector<float>& values) {
  attrs.Set(name, Constant::Of(Tensor::Vector(values)));
}

std::vector<float> GetFloats(const AttrMap& attrs, std::string_view name) {
  const std::span<const float> values = attrs.ConstantValue(name).elements.values<float>();
  return {values.begin(), values.end()};
}

// Keyed by address, so it keeps the filter from being freed and its address from being used again.
struct DerivedWeights : Object {
  DerivedWeights(Tensor source, Handle derived) : source(std::move(source)), derived(std::move(derived)) {}

  Tensor source;
  Handle derived;
};

}  // namespace

void SetEpilogue(AttrMap& attrs, const cpu::Epilogue& epilogue) {
  SetFloats(attrs, "scale", epilogue.scale);
  SetFloats(attrs, "bias", epilogue.bias);
  SetFloats(attrs, "slope", epilogue.slope);
  attrs.Set("low", epilogue.low);
  attrs.Set("high", epilogue.high);
  attrs.Set("activation", static_cast<int64_t>(epilogue.activation));
}

cpu::Epilogue EpilogueOf(const NodeContext& c, int64_t columns) {
  return c.op().name.starts_with('@') ? EpilogueOf(c.attrs()) : cpu::Epilogue(columns);
}

cpu::Epilogue EpilogueOf(const AttrMap& attrs) {
  cpu::Epilogue epilogue(0);
  epilogue.scale = GetFloats(attrs, "scale");
  epilogue.bias = GetFloats(attrs, "bias");
  epilogue.slope = GetFloats(attrs, "slope");
  epilogue.low = attrs.Float("low");
  epilogue.high = attrs.Float("high");
  epilogue.activation = static_cast<FloatFunction>(attrs.Int("activation"));
  return epilogue;
}

int ResidualInput(const NodeContext& c) {
  return c.op().name.starts_with('@') && c.attrs().Int("residuals") > 0 ? c.num_inputs() - 1 : -1;
}

EpilogueWriter::EpilogueWriter(const PrepareContext& c, int64_t columns)
    : epilogue_(std::make_shared<cpu::Epilogue>(EpilogueOf(c, columns))),
      columns_(columns),
      residual_(ResidualInput(c)) {}

cpu::Destination EpilogueWriter::To(const RunContext& r, Tensor& out) const {
  return {out.mutable_data<float>(), columns_, epilogue_.get(),
          residual_ >= 0 ? r.input(residual_).data<float>() : nullptr};
}

void ApplyFusedShape(InferContext& c) {
  if (c.op().name.starts_with('@') && c.attrs().ShapeValue("shape").has_rank())
    c.set_shape(0, c.attrs().ShapeValue("shape"));
}

cpu::Filter ConstantFilter(const PrepareContext& c, int input) {
  const Tensor& tensor = c.input(input).value;
  return {
      tensor, [tensor, cache = &c.environment().packed_weights](std::string_view name, FunctionRef<Handle()> make) {
        const std::string key = fmt::format("{} {} {}", static_cast<const void*>(tensor.bytes()), tensor.size(), name);
        return cache->FindOrMake<DerivedWeights>(key, [&] { return std::make_shared<DerivedWeights>(tensor, make()); })
            ->derived;
      }};
}

}  // namespace tensorctl
