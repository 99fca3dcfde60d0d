// An earlier `bench --json`, to hold a new measurement against.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lib/bench/measure.h"

namespace tensorctl {

struct Baseline {
  Latency latency;                                // Only the median and its bounds.
  std::map<std::string, std::string> conditions;  // The device, threads and so on, each as JSON.
};

Baseline ParseBaseline(std::string_view json);

// Each as "threads was 4 and is 2".
std::vector<std::string> ChangedConditions(const Baseline& before, const Baseline& now);

enum class Verdict {
  kWithinLimit,
  kTooNoisyToTell,  // The medians are past the limit, but their bounds are not.
  kRegressed,
};

// `limit` is 0.1 if the median may grow by 10%.
Verdict Judge(const Latency& before, const Latency& now, double limit);

}  // namespace tensorctl
