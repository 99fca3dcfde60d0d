// ONNX models: all the operators that `convert` writes, and their common kin.
#pragma once

#include "lib/formats/onnx/messages.h"
#include "lib/formats/readers.h"

namespace tensorctl {

bool IsOnnxModel(const ModelFile& file);
void ReadOnnx(const ModelFile& file, const LoadOptions& options, Model& model);

// The same for a model that need not be in a folder.
void DecodeOnnx(const Bytes& file, const onnx::ExternalFiles& external, Model& model);

}  // namespace tensorctl
