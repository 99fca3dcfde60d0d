// Hashes by which a resumed job knows that it has the model and the values that it started with.
#pragma once

#include <cstdint>

#include "lib/graph/model.h"

namespace tensorctl {

uint64_t TensorFingerprint(const Tensor& tensor);

// Of the graph, the weights and the assets; not of where they are.
uint64_t ModelFingerprint(const Model& model);

}  // namespace tensorctl
