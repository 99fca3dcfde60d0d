#include "lib/bench/report.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/codecs/json_text.h"

namespace tensorctl {
namespace {

constexpr size_t kMostRows = 20;

std::string TimeText(double seconds) {
  if (seconds >= 1) return fmt::format("{:7.3f} s ", seconds);
  return seconds >= 1e-3 ? fmt::format("{:7.2f} ms", seconds * 1e3) : fmt::format("{:7.1f} µs", seconds * 1e6);
}

std::vector<StepProfile> SlowestFirst(std::vector<StepProfile> steps) {
  std::ranges::stable_sort(steps, std::greater(), &StepProfile::seconds);
  return steps;
}

// Shows the slowest rows, in their order. No group is slower than one that it is a part of, so none loses its parent.
std::string Table(std::string_view heading, std::span<const StepGroup> rows, double total) {
  if (rows.empty()) return "";
  std::vector<const StepGroup*> shown;
  for (const StepGroup& row : rows) shown.push_back(&row);
  std::ranges::stable_sort(shown, std::greater(), &StepGroup::seconds);
  shown.resize(std::min(shown.size(), kMostRows));
  std::ranges::sort(shown);

  std::string text = fmt::format("\n        Time   Share  GFLOP/s  {}\n", heading);
  for (const StepGroup* row : shown) {
    const std::string rate = row->flops > 0 ? fmt::format("{:.1f}", row->flops / row->seconds / 1e9) : "";
    text += fmt::format("  {}  {:5.1f}%  {:>7}  {}{}\n", TimeText(row->seconds), 100 * row->seconds / total, rate,
                        std::string(2 * row->depth, ' '), Printable(row->name));
  }
  if (rows.size() > kMostRows) text += fmt::format("  and {} more, which --json lists\n", rows.size() - kMostRows);
  return text;
}

std::string ProfileText(const std::vector<StepProfile>& steps, std::span<const StepGroup> layers) {
  if (steps.empty()) return "";
  double total = 0;
  std::vector<StepGroup> nodes;
  for (const StepProfile& step : SlowestFirst(steps)) {
    total += step.seconds;
    nodes.push_back({.name = fmt::format("{}  {}  {} on {}", step.op, step.node, step.output_shape, step.device),
                     .seconds = step.seconds,
                     .flops = step.flops});
  }
  std::vector<StepGroup> ops = GroupByOp(steps);
  for (StepGroup& op : ops) op.name += fmt::format("  ({})", Counted(op.steps, "node"));
  std::vector<StepGroup> scopes = GroupByScope(steps);
  for (StepGroup& scope : scopes) scope.name.erase(0, scope.depth > 0 ? scope.name.rfind('/') + 1 : 0);
  return Table("By op", ops, total) + Table("By layer", layers, total) + Table("By scope", scopes, total) +
         Table("By node", nodes, total);
}

std::string LatencyJson(const Latency& latency) {
  JsonObject times;
  for (const auto& [key, seconds] : {std::pair("min", latency.min),
                                     {"median", latency.median},
                                     {"p90", latency.p90},
                                     {"p99", latency.p99},
                                     {"max", latency.max},
                                     {"mean", latency.mean},
                                     {"stddev", latency.deviation},
                                     {"median_low", latency.median_low},
                                     {"median_high", latency.median_high}}) {
    times.AddNumber(key, seconds * 1e3);
  }
  return times.Text();
}

std::string StepsJson(std::span<const StepProfile> steps) {
  std::vector<std::string> items;
  for (const StepProfile& step : steps) {
    JsonObject item;
    item.AddString("node", step.node).AddString("op", step.op).AddString("device", step.device);
    item.Add("shape", JsonShape(step.output_shape)).AddNumber("flops", step.flops).AddNumber("ms", step.seconds * 1e3);
    std::vector<std::string> origins(step.origins.size());
    std::ranges::transform(step.origins, origins.begin(), JsonString);
    items.push_back(item.Add("origins", JsonList(origins)).Text());
  }
  return JsonList(items);
}

std::string GroupsJson(std::string_view key, std::span<const StepGroup> groups) {
  std::vector<std::string> items;
  for (const StepGroup& group : groups) {
    JsonObject item;
    item.AddString(key, group.name).Add("nodes", std::to_string(group.steps));
    items.push_back(item.AddNumber("flops", group.flops).AddNumber("ms", group.seconds * 1e3).Text());
  }
  return JsonList(items);
}

}  // namespace

std::string ReportText(const BenchReport& report) {
  const Latency& latency = report.latency;
  std::string text =
      fmt::format("{} on {}, {}, {}{}\n", Printable(report.model), report.device, Counted(report.threads, "thread"),
                  report.simd, report.is_optimized ? "" : ", not optimized");
  for (const auto& [name, value] : report.inputs) {
    text += fmt::format("  Input               {}  {} {}\n", Printable(name), value.dtype(), value.shape());
  }
  text += fmt::format("  Load                {}\n", TimeText(report.load));
  text += fmt::format("  First run           {}\n", TimeText(report.first_run));
  text += fmt::format("  Time (mean ± σ)     {} ± {}    {}\n", TimeText(latency.mean), TimeText(latency.deviation),
                      Counted(latency.runs, "run"));
  text += fmt::format("  Range (min … max)   {} … {}\n", TimeText(latency.min), TimeText(latency.max));
  text += fmt::format("  Median, p90, p99    {}   {}   {}\n", TimeText(latency.median), TimeText(latency.p90),
                      TimeText(latency.p99));
  text += fmt::format("  Throughput          {:7.1f} runs/s", 1 / latency.mean);
  if (report.batch > 1) text += fmt::format(", {:.1f} items/s", static_cast<double>(report.batch) / latency.mean);
  text += fmt::format("\n  Peak memory         {:>10}\n", ByteSizeText(report.peak_bytes));
  if (report.baseline_median) {
    text += fmt::format("  Baseline's median   {}   now {:+.1f}%\n", TimeText(*report.baseline_median),
                        100 * (latency.median / *report.baseline_median - 1));
  }
  return text + ProfileText(report.steps, report.layers);
}

std::string ReportJson(const BenchReport& report) {
  JsonObject shapes;
  for (const auto& [name, value] : report.inputs) shapes.Add(name, JsonShape(value.shape()));
  JsonObject json;
  json.AddNumber("tensorctl_bench", kBenchFormatVersion).AddString("model", report.model);
  json.AddString("device", report.device).AddString("precision", report.precision);
  json.AddNumber("threads", report.threads).AddString("simd", report.simd);
  json.AddBool("optimized", report.is_optimized).Add("inputs", shapes.Text());
  json.AddNumber("load_ms", report.load * 1e3).AddNumber("first_run_ms", report.first_run * 1e3);
  json.Add("runs", std::to_string(report.latency.runs)).Add("latency_ms", LatencyJson(report.latency));
  json.AddNumber("runs_per_s", 1 / report.latency.mean);
  json.AddNumber("items_per_s", static_cast<double>(report.batch) / report.latency.mean);
  json.Add("peak_memory_bytes", std::to_string(report.peak_bytes));
  if (report.baseline_median) json.AddNumber("baseline_median_ms", *report.baseline_median * 1e3);
  if (!report.steps.empty()) {
    json.Add("profile", StepsJson(SlowestFirst(report.steps)));
    json.Add("ops", GroupsJson("op", GroupByOp(report.steps)));
    json.Add("layers", GroupsJson("layer", report.layers));
    json.Add("scopes", GroupsJson("scope", GroupByScope(report.steps)));
  }
  return json.Text() + '\n';
}

}  // namespace tensorctl
