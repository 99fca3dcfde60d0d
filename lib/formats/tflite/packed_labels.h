// The names of a classifier's classes, which TFLite's metadata keeps in a zip at the end of the file.
#pragma once

#include <string>
#include <vector>

#include "lib/formats/tflite/flat_model.h"

namespace tensorctl::tflite {

// Those for one output of the first subgraph. None if the file has none.
std::vector<std::string> PackedLabels(const FlatModel& file, int64_t output);

}  // namespace tensorctl::tflite
