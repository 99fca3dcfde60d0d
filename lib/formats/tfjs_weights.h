// The weights of a TensorFlow.js model of either kind.
#pragma once

#include <vector>

#include "lib/codecs/json.h"
#include "lib/codecs/numpy.h"
#include "lib/graph/model.h"

namespace tensorctl {

// In the manifest's order, dequantized, and without the optimizer's. The shards are looked for in model.folder. It may
// throw Json::exception.
std::vector<NamedTensor> ReadTfjsWeights(const Json& manifest, const Model& model);

}  // namespace tensorctl
