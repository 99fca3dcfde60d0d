// Quantization that a TensorFlow graph imitates or spells out, in float arithmetic.
#include "lib/export/expansions/expansion.h"
#include "lib/ops/quantized/fake_quant.h"

namespace tensorctl::exporter {
namespace {

// In the kernel's order, which decides the step that a value gets.
Exprs ExpandFakeQuantization(ExpansionCall& call) {
  const AttrMap& attrs = call.attrs();
  const bool has_inputs = call.input_count() > 1;
  const Tensor mins = has_inputs ? call.ConstantAt(1) : Tensor::Scalar(attrs.Float("min"));
  const Tensor maxes = has_inputs ? call.ConstantAt(2) : Tensor::Scalar(attrs.Float("max"));
  const auto part = [&](float NudgedRange::*member) {
    Tensor values(DType::kFloat32, mins.shape());
    for (int64_t i = 0; i < values.size(); ++i) {
      const NudgedRange range(mins.data<float>()[i], maxes.data<float>()[i], attrs.Bool("narrow_range") ? 1 : 0,
                              static_cast<float>((1 << attrs.Int("num_bits")) - 1));
      values.mutable_data<float>()[i] = range.*member;
    }
    return call.Constant(values);
  };
  const Expr lowest = part(&NudgedRange::min);
  const Expr clamped = Apply("Maximum", {Apply("Minimum", {call[0], part(&NudgedRange::max)}), lowest});
  const Expr steps = Apply("Floor", {(clamped - lowest) * part(&NudgedRange::scale) - part(&NudgedRange::zero) + 0.5});
  return {steps * part(&NudgedRange::step)};
}

constexpr Expansion kOps[] = {
    {"FakeQuantWithMinMaxArgs", ExpandFakeQuantization},
    {"FakeQuantWithMinMaxVars", ExpandFakeQuantization},
    {"FakeQuantWithMinMaxVarsPerChannel", ExpandFakeQuantization},
};

}  // namespace

std::span<const Expansion> QuantizedExpansions() { return kOps; }

}  // namespace tensorctl::exporter
