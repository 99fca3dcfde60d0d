// What the commands do with a model once it is read. Each throws an Error to refuse it.
#pragma once

#include <string>

#include "lib/formats/writers.h"
#include "lib/graph/model.h"

namespace tensorctl {

// As validate, inspect and convert do.
void Study(const Model& model);

// As convert does for ONNX or TFLite. Gives the file.
std::string Exported(const Model& model, ExportFormat format);

// As bench does, on made-up feeds.
void Compute(const Model& model);

}  // namespace tensorctl
