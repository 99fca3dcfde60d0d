// Timing a session's runs. Times are in seconds.
#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "lib/base/function_ref.h"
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
  // Where the median could lie, given the noise.
  double median_low = 0;
  double median_high = 0;
};

// Percentiles are by nearest rank. The samples are in the order of measuring, and there must be one.
Latency Summarize(std::vector<double> samples);

struct Effort {
  double seconds = 2;
  int64_t runs = 0;  // If set, exactly this many, however long they take.
};

// Calls `run` at least `fewest` times, unless the effort sets a number. Returns how many times.
int64_t Repeat(Effort effort, int64_t fewest, FunctionRef<void()> run);

// Takes a tenth of the effort. The session must have run once, so that it has its plan.
void WarmUp(Session& session, std::span<const Tensor> feeds, Effort effort);
Latency MeasureLatency(Session& session, std::span<const Tensor> feeds, Effort effort);

// The most that this process has had resident so far.
uint64_t PeakMemoryBytes();

}  // namespace tensorctl
