// Gives each layer of a Keras model its stored weights, however the file arranges them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/function_ref.h"
#include "lib/codecs/numpy.h"
#include "lib/formats/hdf5/hdf5_file.h"
#include "lib/formats/keras/architecture.h"

namespace tensorctl::keras {

struct StoredLayer {
  std::vector<Tensor> weights;       // Its own, in the order in which it makes them.
  std::optional<Bytes> vocabulary;   // A .keras file's asset.
  const LayerSpec* first = nullptr;  // If it is shared between models, the copy that has the weights.
  bool is_lost = false;              // Its weights cannot be told from those of a custom layer.
};

using StoredLayers = std::map<const LayerSpec*, StoredLayer>;

// For each layer, which of its own weights training changes. Only lowering it shows that, so it is asked for at need.
using WeightKinds = std::map<const LayerSpec*, std::vector<bool>>;
using FindWeightKinds = FunctionRef<const WeightKinds&()>;
// Nothing if there is no such file in the assets.
using ReadAsset = FunctionRef<std::optional<Bytes>(const std::string& path)>;

// Whether it has a list of layers with a list of weights each, as .h5 files do. Others are laid out as in .keras.
bool HasLegacyWeights(const Hdf5Objects& file);

// "theano" or "tensorflow"; empty if the file does not show which.
std::string BackendOfLegacyWeights(const Hdf5Objects& file);

StoredLayers AssignLegacyWeights(const LayerSpec& model, const Hdf5Objects& file, FindWeightKinds kinds);
StoredLayers AssignWeightsByPath(const LayerSpec& model, const Hdf5Objects& file, ReadAsset assets);
// For TensorFlow.js, where a weight's name has its layer's in it.
StoredLayers AssignWeightsByName(const LayerSpec& model, const std::vector<NamedTensor>& weights,
                                 FindWeightKinds kinds);

}  // namespace tensorctl::keras
