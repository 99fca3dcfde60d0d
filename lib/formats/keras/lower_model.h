// Lowers a Keras model to ordinary ops. A layer's nodes are in a scope of its name, and the node of that very name
// gives its results:
//
//   dense/kernel, dense/MatMul, dense/BiasAdd, dense
#pragma once

#include "lib/formats/keras/layer_call.h"

namespace tensorctl::keras {

// Fills in the model's graph, signature, aliases and layers. `stored` is null if there are no weights. A layer that is
// not supported becomes a node that refuses whatever needs it. Returns which weights each layer has asked for.
WeightKinds LowerModel(const Architecture& architecture, const StoredLayers* stored, Model& model);

// One call of a layer or a model inside another layer, in the current scope.
KerasTensors LowerCall(Lowering& lowering, const LayerSpec& layer, Arguments arguments);

}  // namespace tensorctl::keras
