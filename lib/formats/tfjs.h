// TensorFlow.js graph models: model.json and its weight shards.
#pragma once

#include "lib/codecs/json.h"
#include "lib/graph/model.h"

namespace tensorctl {

bool IsTfjsModel(const Json& document);

// The shards are looked for in model.folder. The weights become the values of the graph's constants.
void ReadTfjsModel(const Json& document, Model& model);

}  // namespace tensorctl
