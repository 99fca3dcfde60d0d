// The readers of TensorFlow's own three messages, in any encoding.
#pragma once

#include "lib/formats/load_model.h"
#include "lib/formats/model_file.h"

namespace tensorctl {

bool IsGraphDef(const ModelFile& file);
bool IsMetaGraph(const ModelFile& file);
bool IsSavedModel(const ModelFile& file);

void ReadGraphDef(const ModelFile& file, const LoadOptions& options, Model& model);
void ReadMetaGraph(const ModelFile& file, const LoadOptions& options, Model& model);
void ReadSavedModel(const ModelFile& file, const LoadOptions& options, Model& model);

}  // namespace tensorctl
