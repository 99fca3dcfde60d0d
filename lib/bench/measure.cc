#include "lib/bench/measure.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>

namespace tensorctl {
namespace {

// Neighboring runs share whatever disturbs the machine, so the spread of single runs says little of how far the median
// can be trusted. The spread among longer spells does. Of ten, the second and ninth enclose the true median 98% of the
// time.
std::pair<double, double> MedianBounds(std::vector<double>& samples) {
  constexpr int64_t kSpells = 10;
  const int64_t count = std::ssize(samples);
  const int64_t spells = std::min(count, kSpells);
  std::vector<double> medians;
  for (int64_t i = 0; i < spells; ++i) {
    const std::span spell(samples.begin() + count * i / spells, samples.begin() + count * (i + 1) / spells);
    std::ranges::sort(spell);
    medians.push_back(spell[(spell.size() - 1) / 2]);
  }
  std::ranges::sort(medians);
  const int outliers = spells == kSpells ? 1 : 0;
  return {medians[outliers], medians[spells - 1 - outliers]};
}

}  // namespace

int64_t Repeat(Effort effort, int64_t fewest, FunctionRef<void()> run) {
  const Stopwatch elapsed;
  int64_t count = 0;
  for (; effort.runs > 0 ? count < effort.runs : count < fewest || elapsed.Seconds() < effort.seconds; ++count) run();
  return count;
}

Latency Summarize(std::vector<double> samples) {
  const auto [low, high] = MedianBounds(samples);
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
          .deviation = std::sqrt(squares / static_cast<double>(std::max<int64_t>(count - 1, 1))),
          .median_low = std::min(low, percentile(50)),
          .median_high = std::max(high, percentile(50))};
}

void WarmUp(Session& session, std::span<const Tensor> feeds, Effort effort) {
  Repeat({effort.seconds / 10, CeilDiv(effort.runs, 10)}, 1, [&] { session.Run(feeds); });
}

Latency MeasureLatency(Session& session, std::span<const Tensor> feeds, Effort effort) {
  constexpr int64_t kFewestRuns = 3;
  std::vector<double> samples;
  Repeat(effort, kFewestRuns, [&] {
    const Stopwatch run;
    session.Run(feeds);
    samples.push_back(run.Seconds());
  });
  return Summarize(std::move(samples));
}

uint64_t PeakMemoryBytes() {
  // Not getrusage, whose figure starts at the size of the process that launched this one.
  std::ifstream status("/proc/self/status");
  uint64_t kibibytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kibibytes;
  return kibibytes << 10;
}

}  // namespace tensorctl
