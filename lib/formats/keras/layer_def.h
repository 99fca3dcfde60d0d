// The table of Keras layers, and of the functions that a model may have in a layer's place.
#pragma once

#include <span>
#include <string_view>

#include "lib/formats/keras/layer_call.h"

namespace tensorctl::keras {

enum LayerTrait : uint32_t {
  kKeepsMask = 1 << 0,   // Its first output has the mask of its first input.
  kRawInputs = 1 << 1,   // Floats are not cast to the layer's dtype first. Functions never cast them.
  kAnyOptions = 1 << 2,  // None of its options bears on a prediction.
  kKeepsMaskInKeras3 = 1 << 3,
};

struct LayerDef {
  // Between spaces: a class of keras.layers, "tf.NAME" for a TFOpLambda's function, or "ops.CLASS" of keras.ops.
  std::string_view names;
  KerasTensors (*lower)(LayerCall&) = nullptr;
  uint32_t traits = 0;
  // These tell apart the rows that share a function: mostly the number of spatial axes, and an op.
  int variant = 0;
  std::string_view op;
  // The call's positional parameters. "inputs|x" takes either keyword, and goes by the first.
  std::string_view parameters = "inputs|sequences";

  bool is_function() const { return names.find('.') != std::string_view::npos; }
};

// Each family's file in layers/ and functions/ has one of these.
std::span<const LayerDef> ActivationLayers();
std::span<const LayerDef> AttentionLayers();
std::span<const LayerDef> AudioLayers();
std::span<const LayerDef> CategoricalLayers();
std::span<const LayerDef> ConvolutionLayers();
std::span<const LayerDef> CoreLayers();
std::span<const LayerDef> ImageLayers();
std::span<const LayerDef> MergingLayers();
std::span<const LayerDef> NormalizationLayers();
std::span<const LayerDef> PoolingLayers();
std::span<const LayerDef> RecurrentLayers();
std::span<const LayerDef> ReshapingLayers();
std::span<const LayerDef> TextLayers();
std::span<const LayerDef> WrapperLayers();
std::span<const LayerDef> ArithmeticFunctions();
std::span<const LayerDef> ArrayFunctions();
std::span<const LayerDef> IndexingFunctions();
std::span<const LayerDef> NeuralFunctions();
std::span<const LayerDef> ReductionFunctions();

bool IsKnownOperation(std::string_view class_name);

// Unsupported, with the reason, if there is none.
const LayerDef& RowOfLayer(const LayerSpec& layer);

}  // namespace tensorctl::keras
