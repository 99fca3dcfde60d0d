// Writes a frozen model as a SavedModel that TensorFlow Serving can serve.
#pragma once

#include <string>

#include "lib/formats/writers.h"

namespace tensorctl {

// Refuses a folder that is in the way. Even `replaces` does not give up one that is something other than a model.
void CheckSavedModelFolder(const WriteOptions& options);

// Replaces whatever is at `folder`. A model without signatures gets one. If its constants take more than
// `most_in_graph` bytes, the large ones go to the checkpoint as variables.
WrittenModel WriteSavedModel(const Model& model, const std::string& folder, uint64_t most_in_graph = 1 << 30);

}  // namespace tensorctl
