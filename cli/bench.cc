#include <cmath>

#include "cli/console.h"
#include "cli/limits.h"
#include "cli/shared_flags.h"
#include "kernels/cpu/simd/targets.h"
#include "lib/base/input_file.h"
#include "lib/base/output_file.h"
#include "lib/base/parallel.h"
#include "lib/base/place.h"
#include "lib/bench/baseline.h"
#include "lib/bench/profile.h"
#include "lib/bench/report.h"
#include "lib/codecs/text_file.h"

namespace tensorctl::cli {
namespace {

// The sign is required, since a bare 0.1 could mean either.
double ParsePercentage(const std::string& text) {
  char* end = nullptr;
  const double percent = std::strtod(text.c_str(), &end);
  if (end == text.c_str() || std::string_view(end) != "%" || !std::isfinite(percent) || percent < 0) {
    Fail(ErrorKind::kUsage, "--max-regression takes a percentage such as 10%, not {}", text);
  }
  return percent / 100;
}

// The first dimension of the first input that leaves it open.
int64_t BatchSize(std::span<const TensorInfo> declared, std::span<const Tensor> feeds) {
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (declared[i].shape.rank() > 0 && declared[i].shape[0] == kUnknownDim) return feeds[i].shape()[0];
  }
  return 1;
}

class Bench : public Command {
 public:
  void Declare(Flags& flags) override {
    constexpr int64_t kMostRuns = 100'000'000;
    flags.Argument("MODEL", path_, "The model to time");
    tensors_.Declare(flags);
    tensors_.DeclareShapes(flags);
    flags.Number("--seconds", effort_.seconds, "How long to measure (default: 2)");
    flags.Integer("--runs", effort_.runs, 1, kMostRuns, "Measure exactly this many runs instead");
    flags.Switch("--profile", profile_, "Also time each node, and add them up by op and by scope");
    flags.Text("--trace", "FILE", trace_path_, "Write the nodes' times as a trace that Perfetto opens");
    flags.Switch("--json", json_, "Print JSON, which can be a later --baseline");
    flags.Text("--baseline", "FILE", baseline_path_, "Compare the median time with an earlier --json");
    flags.Text("--max-regression", "X%", max_regression_,
               "Exit with 1 if it is slower than the baseline by more than this and the noise");
    model_flags_.Declare(flags);
    session_flags_.Declare(flags);
    session_flags_.DeclareTuning(flags);
  }

  ExitStatus Run() override {
    const bool is_gate = !max_regression_.empty();
    if (is_gate && baseline_path_.empty()) Fail(ErrorKind::kUsage, "--max-regression needs a --baseline");
    const double limit = is_gate ? ParsePercentage(max_regression_) : 0;
    std::optional<Baseline> baseline;
    if (!baseline_path_.empty()) {
      const Bytes file = MapFile(baseline_path_);
      baseline = At(baseline_path_, [&] { return ParseBaseline(AsUtf8(file).view); });
    }
    std::optional<OutputFile> trace;
    if (!trace_path_.empty()) trace.emplace(trace_path_);

    BenchReport report = Measure();
    if (trace) {
      trace->Write(TraceJson(report.steps));
      trace->Commit();
    }
    if (!profile_) report.steps.clear();
    if (baseline) report.baseline_median = baseline->latency.median;
    PrintResult(json_ ? ReportJson(report) : ReportText(report));
    Warn(report, baseline);
    return !is_gate || PassesGate(baseline->latency, report.latency, limit) ? kDone : kCheckFailed;
  }

 private:
  BenchReport Measure() const {
    const Stopwatch loading;
    OpenModel open(path_, model_flags_, tensors_);
    AddNeededInputs(open.names, open.outputs, open.feeds);
    SessionOptions options = session_flags_.Options(open.names, open.feeds, open.outputs);
    options.times_algorithms_after = 0;
    return At(path_, [&] {
      Session session(open.model, options);
      BenchReport report{.model = path_,
                         .device = options.device,
                         .precision = options.precision,
                         .threads = ThreadCount(),
                         .simd = session_flags_.simd.empty() ? cpu::SimdTargets().front() : session_flags_.simd,
                         .is_optimized = options.rewrite,
                         .load = loading.Seconds()};
      const std::vector<Tensor> feeds = FeedValues(open.feeds, session.inputs(), options.seed);
      for (size_t i = 0; i < feeds.size(); ++i) report.inputs.push_back({open.feeds[i].input.name, feeds[i]});

      const Stopwatch first;
      session.Run(feeds);
      report.first_run = first.Seconds();
      report.batch = BatchSize(session.inputs(), feeds);
      if (options.device != "cpu") session.Run(feeds);  // This one times the algorithms, and would use up the warm-up.
      WarmUp(session, feeds, effort_);
      report.peak_bytes = PeakMemoryBytes();  // Now, because the samples of a tiny model outweigh it.
      report.latency = MeasureLatency(session, feeds, effort_);
      if (profile_ || !trace_path_.empty()) {
        report.steps = MeasureSteps(session, feeds, {effort_.seconds / 4, effort_.runs});
        Findings reported_already;
        const Layers layers(BuildFlow(open.model.graph, {options.inputs, options.outputs}, reported_already),
                            open.model.layers);
        report.layers = GroupByLayer(report.steps, layers);
      }
      return report;
    });
  }

  void Warn(const BenchReport& report, const std::optional<Baseline>& baseline) const {
    if (report.inputs.empty()) {
      PrintWarning("the outputs depend on no input, so they may be computed ahead of the runs");
    }
    if (!json_ && report.latency.p90 > 1.5 * report.latency.median) {
      PrintWarning("the times are widely spread; try a quieter machine, more --seconds or fewer --threads");
    }
    if (!baseline) return;
    for (const std::string& change : ChangedConditions(*baseline, ParseBaseline(ReportJson(report)))) {
      PrintWarning(fmt::format("{} was measured otherwise: {}", baseline_path_, change));
    }
  }

  bool PassesGate(const Latency& before, const Latency& now, double limit) const {
    const Verdict verdict = Judge(before, now, limit);
    const std::string excess = fmt::format("the median time is {:.1f}% above the baseline's, where {} is allowed",
                                           100 * (now.median / before.median - 1), max_regression_);
    if (verdict == Verdict::kRegressed) PrintNote(excess);
    if (verdict == Verdict::kTooNoisyToTell) {
      PrintWarning(excess + ", but noise could explain that; try a quieter machine or more --seconds");
    }
    return verdict != Verdict::kRegressed;
  }

  std::string path_;
  Effort effort_;
  bool profile_ = false;
  std::string trace_path_;
  bool json_ = false;
  std::string baseline_path_;
  std::string max_regression_;
  ModelFlags model_flags_;
  TensorFlags tensors_;
  SessionFlags session_flags_;
};

}  // namespace

CommandInfo BenchCommand() {
  return {"bench", "Time a model; inputs without a feed get seeded values",
          "  tensorctl bench model.pb\n"
          "  tensorctl bench saved_model/ --shape images=8x224x224x3 --threads 4\n"
          "  tensorctl bench model.pb --feed inputs.npz --profile --trace trace.json\n"
          "  tensorctl bench old.pb --json > old.json\n"
          "  tensorctl bench new.pb --baseline old.json --max-regression 10%",
          Make<Limited<Bench>>};
}

}  // namespace tensorctl::cli
