#include "cli/item_flags.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>

#include "cli/console.h"
#include "lib/base/place.h"
#include "lib/base/text.h"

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

}  // namespace

void ItemFlags::Declare(Flags& flags, const char* each_help) {
  flags.Repeated("--each", "[NAME=]SOURCE", sources, each_help);
  flags.Switch("--fail-fast", fail_fast, "With --each: stop at the first item that fails");
  flags.Integer("--batch-size", batch_size, 1, 1 << 20,
                "With --each: join this many items, whose rows the model keeps apart");
}

std::vector<SourceArgument> AddItemFeeds(std::span<const std::string> sources, const Names& names,
                                         std::span<const Endpoint> outputs, std::vector<Feed>& feeds) {
  std::vector<SourceArgument> arguments;
  for (const std::string& text : sources) {
    const SourceArgument& argument = arguments.emplace_back(SplitArgument(text));
    if (argument.input.empty()) continue;
    const Endpoint input = At(names.model().path, [&] { return names.Input(argument.input); });
    if (std::ranges::count(InputsOf(feeds), input.tensor, &Endpoint::tensor) > 0)
      Fail(ErrorKind::kUsage, "{} is fed twice", input.name);
    feeds.push_back({input});
  }
  if (std::ranges::count(arguments, "", &SourceArgument::input) > 0) AddNeededInputs(names, outputs, feeds);
  return arguments;
}

MeasuredModel::MeasuredModel(OpenModel& open, const ItemFlags& items, const SessionFlags& session_flags)
    : arguments_(AddItemFeeds(items.sources, open.names, open.outputs, open.feeds)), runner_(At(open.model.path, [&] {
        const SessionOptions options = session_flags.Options(open.names, open.feeds, open.outputs);
        return ItemRunner(open.names, open.feeds, open.outputs, options, {.dequantizes = true});
      })) {
  if (runner_.changes_state()) PrintWarning("a run changes the model's state, which is reset for each item");
}

const Endpoint& OnlyOutput(const OpenModel& open, std::string_view user) {
  if (open.outputs.size() == 1) return open.outputs[0];
  std::vector<std::string> names(open.outputs.size());
  std::ranges::transform(open.outputs, names.begin(), &Endpoint::name);
  Fail(ErrorKind::kUsage, "{} needs one output; pick it with --fetch from {}", user, JoinNames(names));
}

std::string FailureText(const Item& item, const std::string& error) {
  return item.line > 0 ? fmt::format("item {} (line {}): {}", item.name, item.line, error)
                       : fmt::format("item {}: {}", item.name, error);
}

JobSummary RunAndReport(ItemSource& source, ItemRunner& runner, JobOptions& job) {
  ProgressDisplay display(job.output == "-" && !job.measure);
  job.on_progress = [&](const Position& position, double share) { display.Update(position, share); };
  job.on_failure = [&](const Item& item, const std::string& error) {
    display.Erase();
    PrintError(FailureText(item, error));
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
  return summary;
}

std::vector<std::string> ReadLabels(const std::string& path) {
  std::vector<std::string> labels = TrimmedLines(MapFile(path).view);
  Require(!labels.empty(), "{}: it has no labels", path);
  return labels;
}

}  // namespace tensorctl::cli
