// What bench found, for people and as JSON. Times are in seconds.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/bench/measure.h"
#include "lib/bench/profile.h"
#include "lib/codecs/numpy.h"

namespace tensorctl {

// Of the JSON, which is also what --baseline reads.
constexpr int kBenchFormatVersion = 1;

struct BenchReport {
  std::string model;
  std::string device;
  std::string precision;
  int threads = 0;
  std::string simd;
  bool is_optimized = true;
  std::vector<NamedTensor> inputs;
  int64_t batch = 1;
  double load = 0;
  double first_run = 0;
  uint64_t peak_bytes = 0;
  Latency latency;
  std::vector<StepProfile> steps;         // In the order of running. Empty without a profile.
  std::vector<StepGroup> layers;          // The same steps, if the model has layers.
  std::optional<double> baseline_median;  // If there is one to compare with.
};

std::string ReportText(const BenchReport& report);
std::string ReportJson(const BenchReport& report);

}  // namespace tensorctl
