// Writes a frozen model as a SavedModel that TensorFlow Serving can serve.
#pragma once

#include <string>

#include "lib/graph/model.h"

namespace tensorctl {

// Replaces whatever is at `folder`, and returns the bytes written. A model without signatures gets one. If its
// constants take more than `most_in_graph` bytes, the large ones go to the checkpoint as variables.
uint64_t WriteSavedModel(Model model, const std::string& folder, uint64_t most_in_graph = 1 << 30);

}  // namespace tensorctl
