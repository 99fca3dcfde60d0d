// convert and diff take tensors where they take a model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/codecs/numpy.h"
#include "lib/graph/checkpoint.h"

namespace tensorctl {

// The tensors of a NumPy or JSON file, a folder of results, a checkpoint with no graph, or Keras weights with no
// architecture. Nothing for anything else.
std::optional<std::vector<NamedTensor>> ReadIfTensors(const std::string& path, bool takes_keras_weights = true);

std::vector<NamedTensor> WeightsOf(const Checkpoint& checkpoint);

}  // namespace tensorctl
