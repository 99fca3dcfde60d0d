// What an export is asked for.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/convert/convert.h"
#include "lib/formats/writers.h"

namespace tensorctl::exporter {

enum class Precision : uint8_t { kFloat32, kFloat16, kInt8Weights, kInt8 };

using Sample = std::vector<Tensor>;  // A value for each input.

struct ExportOptions {
  ExportFormat format = ExportFormat::kOnnx;
  int opset = 0;  // 0 is the default.
  Precision precision = Precision::kFloat32;
  std::vector<std::string> float_scopes;
  // Gives the next sample, for the ranges of int8 and for the report. Without one, only a model's own ranges are used.
  std::function<std::optional<Sample>()> calibration;
  std::optional<Sample> example;  // For the report, if there is no calibration.
  std::string external_name;      // Of the file for weights that do not fit.
  std::optional<uint64_t> largest_inline_weights;
  PassOptions passes;
  Warn warn;
};

}  // namespace tensorctl::exporter
