// Layers that only run other layers.
#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/lower_model.h"

namespace tensorctl::keras {
namespace {

KerasTensors LowerInTurn(LayerCall& call) {
  KerasTensors values = call.Inputs();
  for (const LayerSpec& layer : call.layer().children) {
    const GraphBuilder::Scope scope(call.builder(), layer.name);
    values = LowerCall(call.lowering(), layer, Arguments::Of(values));
  }
  return values;
}

// Training has left the layer's kernel normalized.
KerasTensors LowerSpectralNormalization(LayerCall& call) {
  call.Ignore({"power_iterations"});
  if (call.stored().weights.size() > 1) call.TakeStoredValue();  // Keras 3 has the kernel here too.
  call.Weight("vector_u", Shape::OfRank(2), LayerCall::kFixed);
  return LowerInTurn(call);
}

constexpr LayerDef kWrapperLayers[] = {
    {"Pipeline", LowerInTurn, kRawInputs},
    {"SpectralNormalization", LowerSpectralNormalization},
};

}  // namespace

std::span<const LayerDef> WrapperLayers() { return kWrapperLayers; }

}  // namespace tensorctl::keras
