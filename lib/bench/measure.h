// Timing a session's runs. Times are in seconds.
#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "lib/runtime/session.h"

namespace tensorctl {

class Stopwatch {
 public:
  double Seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

struct Latency {
  int64_t runs = 0;
  double min = 0;
  double median = 0;
  double p90 = 0;
  double p99 = 0;
  double max = 0;
  double mean = 0;
  double deviation = 0;
};

// Percentiles are by nearest rank. There must be a sample.
Latency Summarize(std::vector<double> samples);

struct Effort {
  double seconds = 2;
  int64_t runs = 0;  // If set, exactly this many, however long they take.
};

// Warms up for a tenth of the effort first. The session must have run once, so that it has its plan.
Latency MeasureLatency(Session& session, std::span<const Tensor> feeds, Effort effort);

// The mean over several runs of each step, the slowest first. A step in a loop counts all its iterations.
std::vector<StepProfile> MeasureSteps(Session& session, std::span<const Tensor> feeds, Effort effort);

}  // namespace tensorctl
