// TFLite models, which are lowered to ordinary ops. schemas/tflite.fbs describes the file.
#pragma once

#include "lib/formats/load_model.h"
#include "lib/formats/model_file.h"

namespace tensorctl {

bool IsTflite(const ModelFile& file);
void ReadTflite(const ModelFile& file, const LoadOptions& options, Model& model);

}  // namespace tensorctl
