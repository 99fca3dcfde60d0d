#include "cli/item_flags.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "cli/console.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/csv.h"
#include "lib/codecs/text_file.h"

namespace tensorctl::cli {
namespace {

// An existing path, such as date=2024/a.jpg, is not split.
SourceArgument SplitArgument(const Names& names, const std::string& argument) {
  const size_t equals = EndOfInputName(names, argument).value_or(argument.find('='));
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
    draws_ ? DrawStatus(text) : PrintNote(text);
  }

  double Seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count(); }

 private:
  const bool draws_;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  double shown_at_ = 0;
  int64_t first_items_ = -1;
  double first_share_ = 0;
};

}  // namespace

void ItemFlags::Declare(Flags& flags, const char* each_help) {
  flags.Repeated("--each", "[NAME=]SOURCE", sources, each_help);
  flags.Switch("--lines", has_lines, "With --each: a text file has an item on each line");
  flags.Repeated("--columns", "[NAME=]A,B|A..Z", columns,
                 "With --each: the columns that an input takes, where it has no column of its name");
  flags.Switch("--fail-fast", fail_fast, "With --each: stop at the first item that fails");
  flags.Integer("--batch-size", batch_size, 1, 1 << 20,
                "With --each: join this many items, whose rows the model keeps apart");
  flags.Switch("--pad", pads, "With --each: group sequences by length, and pad those of a batch to one length");
}

std::vector<std::string> ColumnNames(std::string_view flag, std::string_view list) {
  CsvFields fields;
  fields.Split(list, {',', true});
  std::vector<std::string> names(fields.size());
  for (size_t i = 0; i < names.size(); ++i) names[i] = Trimmed(fields[i]);
  if (std::ranges::count(names, "") > 0)
    Fail(ErrorKind::kUsage, "{} takes names with commas between them, not {}", flag, list);
  return names;
}

ItemOptions ItemFlags::Options(const Preprocessing& preprocessing) const {
  constexpr int64_t kPaddedBatch = 32;
  ItemOptions options{
      .preprocessing = preprocessing, .batch_size = pads && batch_size == 0 ? kPaddedBatch : batch_size, .pads = pads};
  if (pads) options.preprocessing.pads_as_tokenizer = false;
  for (const std::string& text : columns) {
    const size_t equals = text.starts_with('"') ? std::string::npos : text.find('=');
    const bool is_named = equals != std::string::npos;
    options.columns.choices.push_back(
        {is_named ? text.substr(0, equals) : "", ColumnNames("--columns", is_named ? text.substr(equals + 1) : text)});
  }
  return options;
}

SourceOptions ItemFlags::OptionsFor(const ItemRunner& runner) const {
  SourceOptions options = runner.source_options();
  options.has_lines = has_lines;
  return options;
}

std::vector<SourceArgument> AddItemFeeds(std::span<const std::string> sources, const Names& names,
                                         std::span<const Endpoint> outputs, ItemOptions& options,
                                         std::vector<Feed>& feeds) {
  const bool has_tokenizer = options.preprocessing.tokenizer != nullptr;
  const auto add = [&](const std::string& name) {
    if (name.empty() || (has_tokenizer && (name == kTextInput || name == kPairInput))) return true;
    const Endpoint input = At(names.model().path, [&] { return names.Input(name); });
    if (std::ranges::count(InputsOf(feeds), input.tensor, &Endpoint::tensor) > 0) return false;
    feeds.push_back({input});
    return true;
  };
  std::vector<SourceArgument> arguments;
  for (const std::string& text : sources) {
    const SourceArgument& argument = arguments.emplace_back(SplitArgument(names, text));
    if (!add(argument.input)) Fail(ErrorKind::kUsage, "{} is fed twice", argument.input);
  }
  for (const ColumnChoice& choice : options.columns.choices) add(choice.input);
  options.columns.is_paired = arguments.size() > 1;
  if (has_tokenizer || std::ranges::count(arguments, "", &SourceArgument::input) > 0)
    AddNeededInputs(names, outputs, feeds);
  return arguments;
}

MeasuredModel::MeasuredModel(OpenModel& open, const ItemFlags& items, const Preprocessing& preprocessing,
                             const SessionFlags& session_flags, const std::string& truth)
    : options_(items.Options(preprocessing)),
      arguments_(AddItemFeeds(items.sources, open.names, open.outputs, options_, open.feeds)),
      runner_(At(open.model.path, [&] {
        options_.columns.truth = truth;
        options_.dequantizes = true;
        return ItemRunner(open.names, open.feeds, open.outputs,
                          session_flags.Options(open.names, open.feeds, open.outputs), options_);
      })) {
  runner_.WarnOfResets(false);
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
  job.on_failure = [](const Item& item, const std::string& error) { PrintError(FailureText(item, error)); };
  const JobSummary summary = RunJob(source, runner, job);
  runner.WarnAtEnd();
  std::string text =
      fmt::format("{} done, {} failed, in {:.1f} s", Counted(summary.reached.items - summary.reached.failed, "item"),
                  summary.reached.failed + (summary.stopped_early ? 1 : 0), display.Seconds());
  if (summary.resumed_at.items > 0) text += fmt::format("; resumed after {}", summary.resumed_at.items);
  PrintNote(summary.stopped_early ? text + "; stopped by --fail-fast" : text);
  return summary;
}

std::vector<std::string> ReadLabels(const std::string& path) {
  std::vector<std::string> labels = ReadTextLines(path);
  Require(!labels.empty(), "{}: it has no labels", path);
  return labels;
}

}  // namespace tensorctl::cli
