// Scoped JSON, the format for writing a graph by hand. docs/scoped-json.md defines it.
#pragma once

#include "lib/formats/load_model.h"
#include "lib/formats/model_file.h"

namespace tensorctl {

bool IsScopedJson(const ModelFile& file);

// Fills in the model's graph and signature. Errors give the place in the text.
void ReadScopedJson(const ModelFile& file, const LoadOptions& options, Model& model);

}  // namespace tensorctl
