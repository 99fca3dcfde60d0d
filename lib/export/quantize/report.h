// What quantization has saved, and what it has cost.
#pragma once

#include <map>
#include <string>

#include "lib/export/quantize/measure.h"

namespace tensorctl::exporter {

struct QuantizationReport {
  uint64_t float_bytes = 0;
  uint64_t bytes = 0;
  int64_t calibration_samples = 0;
  int64_t measured_samples = 0;
  int integer_count = 0;
  std::map<std::string, int> float_ops;
  QuantizationErrors errors;
};

// `has_real_data` unless the errors were measured on seeded numbers.
std::string ReportText(const QuantizationReport& report, bool has_real_data);
std::string ReportJson(const QuantizationReport& report);

}  // namespace tensorctl::exporter
