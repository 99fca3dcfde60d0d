#include "cli/each.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "cli/console.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/batch/fingerprint.h"
#include "lib/batch/job.h"
#include "lib/codecs/hash.h"

namespace tensorctl::cli {
namespace {

// An existing path, such as date=2024/a.jpg, is not split.
SourceArgument SplitArgument(const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos || PathExists(argument) || argument.starts_with('@') ||
      IsFolder(argument.substr(0, argument.find('/', equals))))
    return {"", argument};
  if (equals == 0 || equals + 1 == argument.size()) Fail(ErrorKind::kUsage, "{} is not [NAME=]SOURCE", argument);
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

std::vector<std::string> ReadLabels(const std::string& path) {
  std::vector<std::string> labels = TrimmedLines(MapFile(path).view);
  Require(!labels.empty(), "{}: it has no labels", path);
  return labels;
}

// A second run would take the first one's results for items.
void RequireOutside(const std::string& output, const std::string& source) {
  if (output == "-" || !PathExists(source)) return;
  const std::string from = std::filesystem::canonical(source).string() + '/';
  const std::string to = std::filesystem::weakly_canonical(std::filesystem::absolute(output)).string() + '/';
  if (to.starts_with(from)) Fail(ErrorKind::kUsage, "--output {} is inside --each {}", output, source);
}

// A bar for a terminal; for a log, a line now and then.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(bool results_on_stdout)
      : draws_(isatty(STDERR_FILENO) != 0 && !(results_on_stdout && ResultsGoToTerminal())) {}

  void Update(const Position& position, double share) {
    if (first_items_ < 0) {
      first_items_ = position.items;
      first_share_ = share;
    }
    const double now = Seconds();
    if (now - shown_at_ < (draws_ ? 0.2 : 30)) return;
    shown_at_ = now;
    std::string text = fmt::format("{}, {} failed, {:.1f} a second", Counted(position.items, "item"), position.failed,
                                   static_cast<double>(position.items - first_items_) / now);
    if (share > first_share_) {
      const auto left = static_cast<int64_t>(now * (1 - share) / (share - first_share_));
      text += fmt::format(", {}:{:02}:{:02} left", left / 3600, left / 60 % 60, left % 60);
      constexpr int kWidth = 20;
      if (draws_)
        text = fmt::format("[{:{}}] {}", std::string(static_cast<size_t>(std::min(share, 1.0) * kWidth), '#'), kWidth,
                           text);
    }
    if (!draws_) return PrintNote(text);
    std::fprintf(stderr, "\r\x1b[K%s", text.c_str());
    is_drawn_ = true;
  }

  void Erase() {
    if (std::exchange(is_drawn_, false)) std::fputs("\r\x1b[K", stderr);
  }

  double Seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count(); }

 private:
  const bool draws_;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  bool is_drawn_ = false;
  double shown_at_ = 0;
  int64_t first_items_ = -1;
  double first_share_ = 0;
};

ExitStatus RunAndReport(ItemSource& source, ItemRunner& runner, JobOptions& job) {
  ProgressDisplay display(job.output == "-");
  job.on_progress = [&](const Position& position, double share) { display.Update(position, share); };
  job.on_failure = [&](const Item& item, const std::string& error) {
    display.Erase();
    PrintError(item.line > 0 ? fmt::format("item {} (line {}): {}", item.name, item.line, error)
                             : fmt::format("item {}: {}", item.name, error));
  };
  JobSummary summary;
  try {
    summary = RunJob(source, runner, job);
  } catch (const Error&) {
    display.Erase();
    throw;
  }
  display.Erase();
  for (const std::string& input : runner.InputsWithMixedNumbers()) {
    PrintWarning(
        fmt::format("some items gave {} integers, which were taken as they are, and others floats, which were "
                    "quantized; if all are real values, write 7 as 7.0",
                    input));
  }
  std::string text =
      fmt::format("{} done, {} failed, in {:.1f} s", Counted(summary.reached.items - summary.reached.failed, "item"),
                  summary.reached.failed + (summary.stopped_early ? 1 : 0), display.Seconds());
  if (summary.resumed_at.items > 0) text += fmt::format("; resumed after {}", summary.resumed_at.items);
  PrintNote(summary.stopped_early ? text + "; stopped by --fail-fast" : text);
  return summary.stopped_early || summary.reached.failed > 0 ? kCheckFailed : kDone;
}

}  // namespace

void EachFlags::Declare(Flags& flags) {
  constexpr int64_t kLargest = 1 << 20;
  flags.Repeated("--each", "[NAME=]SOURCE", sources_,
                 "Run once per item of a folder, a quoted glob, @LIST, .jsonl, .csv, .tfrecord, .npy or -; --output is "
                 ".jsonl, .csv or a folder");
  flags.Switch("--resume", resume_, "With --each: go on where an earlier run to the same --output ended");
  flags.Text("--shard", "I/N|auto[/N]", shard_, "With --each: do only every Nth item, from item I on");
  flags.Switch("--fail-fast", fail_fast_, "With --each: stop at the first item that fails");
  flags.Integer("--batch-size", batch_size_, 1, kLargest,
                "With --each: join this many items, whose rows the model keeps apart");
  flags.Switch("--keep-state", keeps_state_, "With --each: carry variables from item to item, in their order");
  flags.Switch("--dequantize", dequantizes_, "Give the real values of quantized outputs, not their integers");
  flags.Integer("--top-k", top_k_, 1, kLargest, "In place of a classifier's scores, give the best classes");
  flags.Text("--labels", "FILE", labels_,
             "With --top-k: the classes' names, one a line (default: those packed in the model)");
}

bool EachFlags::IsWanted(bool expects) const {
  if (sources_.empty() && (resume_ || fail_fast_ || batch_size_ > 0 || !shard_.empty())) {
    Fail(ErrorKind::kUsage, "--resume, --shard, --fail-fast and --batch-size need --each");
  }
  if (keeps_state_ && sources_.empty()) Fail(ErrorKind::kUsage, "--keep-state needs --each; --steps repeats one run");
  if (keeps_state_ && (resume_ || batch_size_ > 1 || !shard_.empty()))
    Fail(
        ErrorKind::kUsage,
        "--keep-state takes all items one after the other, so it does not work with --resume, --shard or --batch-size");
  if (!labels_.empty() && top_k_ == 0) Fail(ErrorKind::kUsage, "--labels needs --top-k");
  if (!sources_.empty() && expects) Fail(ErrorKind::kUsage, "--expect does not work with --each");
  if (top_k_ > 0 && expects) Fail(ErrorKind::kUsage, "--expect does not work with --top-k");
  return !sources_.empty();
}

TopClasses EachFlags::Top(const OpenModel& open) const {
  const std::vector<Endpoint>& outputs = open.outputs;
  if (top_k_ > 0 && outputs.size() != 1) {
    std::vector<std::string> names(outputs.size());
    std::ranges::transform(outputs, names.begin(), &Endpoint::name);
    Fail(ErrorKind::kUsage, "--top-k needs one output; pick it with --fetch from {}", JoinNames(names));
  }
  if (!labels_.empty()) return {top_k_, ReadLabels(labels_)};
  if (top_k_ == 0 || !open.model.labels) return {top_k_};
  return {top_k_, At(open.model.path, [&] { return open.model.labels(outputs[0].tensor); }), true};
}

ExitStatus EachFlags::Run(OpenModel& open, const SessionFlags& session_flags, const PixelFlags& pixels,
                          const std::string& output) const {
  JobOptions job{.output = output.empty() ? "-" : output,
                 .top = Top(open),
                 .batch_size = batch_size_,
                 .resume = resume_,
                 .fail_fast = fail_fast_};
  ResultFormOf(job.output);
  if (resume_ && job.output == "-") Fail(ErrorKind::kUsage, "--resume needs an --output");
  if (!shard_.empty())
    job.shard = ParseShard(shard_, [](const char* name) -> const char* { return std::getenv(name); });
  for (const Endpoint& endpoint : open.outputs) job.result_names.push_back(endpoint.name);
  if (top_k_ > 0) job.result_names = job.top.Names();

  std::vector<SourceArgument> arguments;
  for (const std::string& text : sources_) {
    const SourceArgument& argument = arguments.emplace_back(SplitArgument(text));
    RequireOutside(job.output, argument.source);
    if (argument.input.empty()) continue;
    const Endpoint input = At(open.model.path, [&] { return open.names.Input(argument.input); });
    if (std::ranges::count(InputsOf(open.feeds), input.tensor, &Endpoint::tensor) > 0)
      Fail(ErrorKind::kUsage, "{} is fed twice", input.name);
    open.feeds.push_back({input});
  }
  if (std::ranges::count(arguments, "", &SourceArgument::input) > 0)
    AddNeededInputs(open.names, open.outputs, open.feeds);
  const SessionOptions options = session_flags.Options(open.names, open.feeds, open.outputs);
  const std::unique_ptr<ItemSource> source = OpenItems(arguments, pixels.Options());
  ItemRunner runner = At(open.model.path, [&] {
    return ItemRunner(open.names, open.feeds, open.outputs, options, {keeps_state_, dequantizes()});
  });
  if (runner.changes_state() && !keeps_state_)
    PrintWarning("a run changes the model's state, which is reset for each item; --keep-state carries it on");

  if (job.output != "-") {
    job.hash = Fingerprint64(fmt::format("{} {} {} {} {} {} {}", ModelFingerprint(open.model), runner.fingerprint(),
                                         pixels.Text(), options.seed, options.precision, batch_size_, top_k_));
    if (keeps_state_ || dequantizes_)
      job.hash = JoinFingerprints(job.hash, (keeps_state_ ? 2 : 0) + (dequantizes_ ? 1 : 0));
    for (const auto& list :
         {sources_, options.inputs, options.outputs, options.init, job.result_names, job.top.labels}) {
      job.hash = JoinFingerprints(job.hash, TensorFingerprint(Tensor::Vector(list)));
    }
  }
  return RunAndReport(*source, runner, job);
}

}  // namespace tensorctl::cli
