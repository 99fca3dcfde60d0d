#include <algorithm>
#include <map>

#include "cli/console.h"
#include "cli/shared_flags.h"
#include "lib/base/parallel.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/bench/measure.h"
#include "lib/codecs/json_text.h"

namespace tensorctl::cli {
namespace {

struct Measurements {
  std::vector<NamedTensor> inputs;
  double load = 0;
  double first_run = 0;
  Latency latency;
  std::vector<StepProfile> steps;
};

std::string TimeText(double seconds) {
  if (seconds >= 1) return fmt::format("{:7.3f} s ", seconds);
  return seconds >= 1e-3 ? fmt::format("{:7.2f} ms", seconds * 1e3) : fmt::format("{:7.1f} µs", seconds * 1e6);
}

std::string StepTable(std::string_view heading, std::span<const StepProfile> steps, double total) {
  constexpr size_t kMostRows = 20;
  std::string text = fmt::format("\n        Time   Share  GFLOP/s  {}\n", heading);
  for (const StepProfile& step : steps.first(std::min(steps.size(), kMostRows))) {
    const std::string rate = step.flops > 0 ? fmt::format("{:.1f}", step.flops / step.seconds / 1e9) : "";
    text += fmt::format("  {}  {:5.1f}%  {:>7}  {}", TimeText(step.seconds), 100 * step.seconds / total, rate, step.op);
    if (!step.node.empty()) text += fmt::format("  {}  {} on {}", step.node, step.output_shape, step.device);
    text += '\n';
  }
  if (steps.size() > kMostRows) text += fmt::format("  and {} more, which --json lists\n", steps.size() - kMostRows);
  return text;
}

std::string ProfileText(std::span<const StepProfile> steps) {
  std::vector<StepProfile> ops;
  double total = 0;
  for (const StepProfile& step : steps) {
    auto op = std::ranges::find(ops, step.op, &StepProfile::op);
    if (op == ops.end()) op = ops.insert(op, {.op = step.op});
    op->seconds += step.seconds;
    op->flops += step.flops;
    total += step.seconds;
  }
  std::ranges::sort(ops, std::greater(), &StepProfile::seconds);
  return StepTable("By op", ops, total) + StepTable("By node", steps, total);
}

std::string ReportText(const std::string& path, const std::string& device, const Measurements& measured) {
  const Latency& latency = measured.latency;
  std::string text = fmt::format("{} on {}, {}\n", path, device, Counted(ThreadCount(), "thread"));
  for (const auto& [name, value] : measured.inputs) {
    text += fmt::format("  Input               {}  {} {}\n", name, value.dtype(), value.shape());
  }
  text += fmt::format("  Load                {}\n", TimeText(measured.load));
  text += fmt::format("  First run           {}\n", TimeText(measured.first_run));
  text += fmt::format("  Time (mean ± σ)     {} ± {}    {}\n", TimeText(latency.mean), TimeText(latency.deviation),
                      Counted(latency.runs, "run"));
  text += fmt::format("  Range (min … max)   {} … {}\n", TimeText(latency.min), TimeText(latency.max));
  text += fmt::format("  Median, p90, p99    {}   {}   {}\n", TimeText(latency.median), TimeText(latency.p90),
                      TimeText(latency.p99));
  return Printable(measured.steps.empty() ? text : text + ProfileText(measured.steps));
}

std::string ReportJson(const std::string& path, const std::string& device, const Measurements& measured) {
  const Latency& latency = measured.latency;
  JsonObject times;
  for (const auto& [key, seconds] : {std::pair("min", latency.min),
                                     {"median", latency.median},
                                     {"p90", latency.p90},
                                     {"p99", latency.p99},
                                     {"max", latency.max},
                                     {"mean", latency.mean},
                                     {"stddev", latency.deviation}}) {
    times.AddNumber(key, seconds * 1e3);
  }
  JsonObject shapes;
  for (const auto& [name, value] : measured.inputs) shapes.Add(name, JsonShape(value.shape()));
  std::vector<std::string> steps;
  for (const StepProfile& step : measured.steps) {
    JsonObject item;
    item.AddString("node", step.node).AddString("op", step.op).AddString("device", step.device);
    item.Add("shape", JsonShape(step.output_shape)).AddNumber("flops", step.flops).AddNumber("ms", step.seconds * 1e3);
    steps.push_back(item.Text());
  }
  JsonObject report;
  report.AddString("model", path)
      .AddString("device", device)
      .AddNumber("threads", ThreadCount())
      .Add("inputs", shapes.Text());
  report.AddNumber("load_ms", measured.load * 1e3).AddNumber("first_run_ms", measured.first_run * 1e3);
  report.AddNumber("runs", static_cast<double>(latency.runs)).Add("latency_ms", times.Text());
  if (!steps.empty()) report.Add("profile", JsonList(steps));
  return report.Text() + '\n';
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
    flags.Switch("--profile", profile_, "Also time each step");
    flags.Switch("--json", json_, "Print JSON");
    model_flags_.Declare(flags);
    session_flags_.Declare(flags);
  }

  ExitStatus Run() override {
    const Measurements measured = Measure();
    PrintResult((json_ ? ReportJson : ReportText)(path_, session_flags_.device, measured));
    if (measured.inputs.empty())
      PrintWarning("the outputs depend on no input, so they may be computed ahead of the runs");
    if (!json_ && measured.latency.p90 > 1.5 * measured.latency.median) {
      PrintWarning("the times are widely spread; try a quieter machine, more --seconds or fewer --threads");
    }
    return kDone;
  }

 private:
  Measurements Measure() const {
    const Stopwatch loading;
    OpenModel open(path_, model_flags_, tensors_);
    AddNeededInputs(open.names, open.outputs, open.feeds);
    const SessionOptions options = session_flags_.Options(open.names, open.feeds, open.outputs);
    return At(path_, [&] {
      Session session(open.model, options);
      Measurements measured{.load = loading.Seconds()};
      const std::vector<Tensor> feeds = FeedValues(open.feeds, session.inputs(), options.seed);
      for (size_t i = 0; i < feeds.size(); ++i) measured.inputs.push_back({open.feeds[i].input.name, feeds[i]});

      const Stopwatch first;
      session.Run(feeds);
      measured.first_run = first.Seconds();
      measured.latency = MeasureLatency(session, feeds, effort_);
      if (profile_) measured.steps = MeasureSteps(session, feeds, {effort_.seconds / 4, effort_.runs});
      return measured;
    });
  }

  std::string path_;
  Effort effort_;
  bool profile_ = false;
  bool json_ = false;
  ModelFlags model_flags_;
  TensorFlags tensors_;
  SessionFlags session_flags_;
};

}  // namespace

CommandInfo BenchCommand() {
  return {"bench", "Time a model; inputs without a feed get seeded values",
          "  tensorctl bench model.pb\n"
          "  tensorctl bench saved_model/ --shape images=8x224x224x3 --threads 4\n"
          "  tensorctl bench model.pb --feed inputs.npz --profile --json",
          Make<Bench>};
}

}  // namespace tensorctl::cli
