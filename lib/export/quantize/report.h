// What quantization has saved, and what it has cost.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tensorctl::exporter {

struct OutputError {
  std::string name;
  double relative = 0;  // The norm of the error over that of the float result.
  double largest = 0;
  std::optional<double> same_top;  // The share of a classifier's rows whose best class has not changed.
};

struct LayerLoss {
  std::string name;
  std::string op;
  double relative = 0;  // The error of its result.
  double added = 0;     // By how much that is more than the largest of those before it.
};

struct QuantizationErrors {
  std::vector<OutputError> outputs;
  std::vector<LayerLoss> layers;  // The worst first.
};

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
