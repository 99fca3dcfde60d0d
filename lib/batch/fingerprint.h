// The hash by which a resumed job knows that it has the model that it started with.
#pragma once

#include <cstdint>

#include "lib/graph/model.h"

namespace tensorctl {

// Of the graph, the weights and the assets; not of where they are.
uint64_t ModelFingerprint(const Model& model);

}  // namespace tensorctl
