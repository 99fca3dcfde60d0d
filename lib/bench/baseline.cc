#include "lib/bench/baseline.h"

#include "lib/bench/report.h"
#include "lib/codecs/json.h"

namespace tensorctl {
namespace {

double SecondsIn(const Json& report, const char* key) {
  const Json::json_pointer place(fmt::format("/latency_ms/{}", key));
  const bool is_number = report.contains(place) && report[place].is_number();
  Require(is_number && report[place].get<double>() > 0, "latency_ms.{} must be a positive number", key);
  return report[place].get<double>() / 1e3;
}

}  // namespace

Baseline ParseBaseline(std::string_view json) {
  const Json report = ParseJson(json);
  const auto version = report.find("tensorctl_bench");
  Require(version != report.end(), "it has no \"tensorctl_bench\" key; a baseline is what bench --json prints");
  if (*version != kBenchFormatVersion) {
    FailUnsupported("it is a baseline of version {:.20}, but this tensorctl reads version {}", version->dump(),
                    kBenchFormatVersion);
  }
  Baseline baseline;
  Latency& latency = baseline.latency;
  latency.median = SecondsIn(report, "median");
  latency.median_low = SecondsIn(report, "median_low");
  latency.median_high = SecondsIn(report, "median_high");
  Require(latency.median_low <= latency.median && latency.median <= latency.median_high,
          "latency_ms.median must lie between median_low and median_high");
  for (const char* key : {"device", "precision", "threads", "simd", "optimized", "inputs"}) {
    Require(report.contains(key), "it has no \"{}\" key", key);
    baseline.conditions[key] = report[key].dump();
  }
  return baseline;
}

std::vector<std::string> ChangedConditions(const Baseline& before, const Baseline& now) {
  std::vector<std::string> changes;
  for (const auto& [key, value] : now.conditions) {
    const std::string& old = before.conditions.at(key);
    if (ParseJson(old) != ParseJson(value)) changes.push_back(fmt::format("{} was {} and is {}", key, old, value));
  }
  return changes;
}

Verdict Judge(const Latency& before, const Latency& now, double limit) {
  if (now.median_low > before.median_high * (1 + limit)) return Verdict::kRegressed;
  return now.median > before.median * (1 + limit) ? Verdict::kTooNoisyToTell : Verdict::kWithinLimit;
}

}  // namespace tensorctl
