// TensorFlow.js graph models: model.json and its weight shards.
#pragma once

#include "lib/formats/load_model.h"
#include "lib/formats/model_file.h"

namespace tensorctl {

bool IsTfjsModel(const ModelFile& file);

// The shards are looked for in model.folder. The weights become the values of the graph's constants.
void ReadTfjsModel(const ModelFile& file, const LoadOptions& options, Model& model);

}  // namespace tensorctl
