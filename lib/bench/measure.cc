#include "lib/bench/measure.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "lib/base/function_ref.h"

namespace tensorctl {
namespace {

// Returns how many times it called `run`.
int64_t Repeat(Effort effort, int64_t fewest, FunctionRef<void()> run) {
  const Stopwatch elapsed;
  int64_t count = 0;
  for (; effort.runs > 0 ? count < effort.runs : count < fewest || elapsed.Seconds() < effort.seconds; ++count) run();
  return count;
}

}  // namespace

Latency Summarize(std::vector<double> samples) {
  std::ranges::sort(samples);
  const auto count = static_cast<int64_t>(samples.size());
  const auto percentile = [&](int64_t percent) { return samples[CeilDiv(count * percent, 100) - 1]; };
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(count);
  double squares = 0;
  for (double sample : samples) squares += (sample - mean) * (sample - mean);
  return {.runs = count,
          .min = samples.front(),
          .median = percentile(50),
          .p90 = percentile(90),
          .p99 = percentile(99),
          .max = samples.back(),
          .mean = mean,
          .deviation = std::sqrt(squares / static_cast<double>(std::max<int64_t>(count - 1, 1)))};
}

Latency MeasureLatency(Session& session, std::span<const Tensor> feeds, Effort effort) {
  constexpr int64_t kFewestRuns = 3;
  Repeat({effort.seconds / 10, CeilDiv(effort.runs, 10)}, 0, [&] { session.Run(feeds); });
  std::vector<double> samples;
  Repeat(effort, kFewestRuns, [&] {
    const Stopwatch run;
    session.Run(feeds);
    samples.push_back(run.Seconds());
  });
  return Summarize(std::move(samples));
}

std::vector<StepProfile> MeasureSteps(Session& session, std::span<const Tensor> feeds, Effort effort) {
  std::vector<StepProfile> totals;
  std::map<std::pair<std::string, std::string>, size_t> positions;
  const int64_t runs = Repeat(effort, 1, [&] {
    std::vector<StepProfile> steps;
    session.Run(feeds, &steps);
    for (StepProfile& step : steps) {
      const auto [position, is_new] = positions.try_emplace({step.node, step.op}, totals.size());
      if (is_new) {
        totals.push_back(std::move(step));
      } else {
        totals[position->second].seconds += step.seconds;
        totals[position->second].flops += step.flops;
      }
    }
  });
  for (StepProfile& step : totals) {
    step.seconds /= static_cast<double>(runs);
    step.flops /= static_cast<double>(runs);
  }
  std::ranges::stable_sort(totals, std::greater(), &StepProfile::seconds);
  return totals;
}

}  // namespace tensorctl
