#include "cli/each.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "cli/console.h"
#include "lib/base/output_file.h"
#include "lib/base/place.h"
#include "lib/batch/fingerprint.h"
#include "lib/batch/job.h"
#include "lib/batch/result_folder.h"
#include "lib/codecs/hash.h"
#include "lib/codecs/tensor_hash.h"

namespace tensorctl::cli {
namespace {

// A second run would take the first one's results for items.
void RequireOutside(const std::string& output, const std::string& source) {
  if (output == "-" || !IsFolder(source)) return;
  const std::string from = std::filesystem::canonical(source).string() + '/';
  const std::string to = std::filesystem::weakly_canonical(std::filesystem::absolute(output)).string() + '/';
  if (to.starts_with(from)) Fail(ErrorKind::kUsage, "--output {} is inside --each {}", output, source);
}

std::string OtherResults(const ResultOptions& written, const Sources& sources) {
  std::unique_ptr<ItemSource> items;
  return DescribeOtherResults(written, [&]() -> std::optional<std::string> {
    if (!items) items = sources.Open();
    const std::optional<Item> item = items->Next();
    return item ? std::optional(item->name) : std::nullopt;
  });
}

// A pipe's rows are known only once they have come.
std::string OtherResults(const ResultOptions& written, int64_t rows) {
  int64_t next = 0;
  return DescribeOtherResults(written,
                              [&] { return next < rows ? std::optional(std::to_string(next++)) : std::nullopt; });
}

// With no record, they may be files that the user means to have there.
void ObjectTo(const std::string& others, FolderHistory history) {
  if (others.empty()) return;
  Require(history != FolderHistory::kEarlierJob, "{}; remove them, or use another --output", others);
  PrintWarning(others);
}

}  // namespace

void EachFlags::Declare(Flags& flags) {
  items_.Declare(flags,
                 "Run once per item of a folder, an archive, a quoted glob, @LIST, a table, TFRecord, .npy or -");
  flags.Repeated("--keep", "COLUMN,...", kept_, "With --each: copy these columns to the results, as they were typed");
  flags.Switch("--resume", resume_, "With --each: go on where an earlier run to the same --output ended");
  flags.Text("--shard", "I/N|auto[/N]", shard_, "With --each: do only every Nth item, from item I on");
  flags.Switch("--keep-state", keeps_state_, "With --each: carry variables from item to item, in their order");
}

bool EachFlags::IsWanted(bool expects) const {
  if (items_.sources.empty() && (resume_ || items_.is_any_given() || !shard_.empty() || !kept_.empty()))
    Fail(ErrorKind::kUsage,
         "--resume, --shard, --fail-fast, --batch-size, --pad, --lines, --columns and --keep need --each");
  if (keeps_state_ && items_.sources.empty())
    Fail(ErrorKind::kUsage, "--keep-state needs --each; --steps repeats one run");
  if (keeps_state_ && (resume_ || items_.batch_size > 1 || items_.pads || !shard_.empty())) {
    Fail(ErrorKind::kUsage,
         "--keep-state takes all items one after the other, so it does not work with --resume, --shard, --batch-size "
         "or --pad");
  }
  if (!items_.sources.empty() && expects) Fail(ErrorKind::kUsage, "--expect does not work with --each");
  return !items_.sources.empty();
}

std::vector<std::string> EachFlags::KeptColumns() const {
  std::vector<std::string> names;
  for (const std::string& list : kept_) {
    for (const std::string& name : ColumnNames("--keep", list)) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

// A job with none but the flags that version 1 of the progress record knew has the hash that it had then.
uint64_t EachFlags::JobHash(const OpenModel& open, const SessionOptions& options, const ItemRunner& runner,
                            const PreprocessingFlags& preprocessing, const ResultFlags& result_flags,
                            const Readout& readout) const {
  uint64_t hash = Fingerprint64(fmt::format("{} {} {} {} {} {} {}", ModelFingerprint(open.model), runner.fingerprint(),
                                            preprocessing.Text(), options.seed, options.precision, items_.batch_size,
                                            result_flags.top_k()));
  const auto add = [&](const std::vector<std::string>& list) {
    hash = JoinFingerprints(hash, TensorFingerprint(Tensor::Vector(list)));
  };
  if (keeps_state_ || result_flags.is_dequantize_given())
    hash = JoinFingerprints(hash, (keeps_state_ ? 2 : 0) + (result_flags.is_dequantize_given() ? 1 : 0));
  std::vector<std::string> names(runner.results().size());
  std::ranges::transform(runner.results(), names.begin(), &ResultColumn::name);
  for (const auto& list : {items_.sources, options.inputs, options.outputs, options.init, names, readout.labels})
    add(list);
  const std::string newer = result_flags.NewerFlagsText();
  if (newer.empty() && kept_.empty() && items_.columns.empty() && !items_.has_lines && !items_.pads) return hash;
  for (const auto& list :
       {KeptColumns(), items_.columns, {fmt::format("{} {} {}", newer, items_.has_lines, items_.pads)}})
    add(list);
  return hash;
}

ExitStatus EachFlags::Run(OpenModel& open, const SessionFlags& session_flags, const PreprocessingFlags& preprocessing,
                          const ResultFlags& result_flags, const Readout& readout, ResultOptions written) const {
  JobOptions job{.output = written.output, .resume = resume_, .fail_fast = items_.fail_fast};
  const ResultForm form = ResultFormOf(job.output);
  if (resume_ && job.output == "-") Fail(ErrorKind::kUsage, "--resume needs an --output");
  if (!shard_.empty())
    job.shard = ParseShard(shard_, [](const char* name) -> const char* { return std::getenv(name); });
  if (!kept_.empty() && (form == ResultForm::kNpy || form == ResultForm::kFolder))
    PrintWarning(
        fmt::format("--keep does not apply to {}, which has no place for keys; .npz and tables do", job.output));
  const bool is_first_version = resume_ && ProgressVersionOf(job.output, job.shard) == 1;

  ItemOptions item_options = items_.Options(preprocessing.Options());
  item_options.columns.kept = KeptColumns();
  item_options.columns.id_is_lower_case = is_first_version;
  item_options.readout = readout;
  item_options.keeps_state = keeps_state_;
  item_options.dequantizes = result_flags.dequantizes();
  const std::vector<SourceArgument> arguments =
      AddItemFeeds(items_.sources, open.names, open.outputs, item_options, open.feeds);
  for (const SourceArgument& argument : arguments) RequireOutside(job.output, argument.source);
  constexpr double kLongJobSeconds = 30;
  SessionOptions options = session_flags.Options(open.names, open.feeds, open.outputs);
  options.times_algorithms_after = kLongJobSeconds;
  ItemRunner runner =
      At(open.model.path, [&] { return ItemRunner(open.names, open.feeds, open.outputs, options, item_options); });
  SourceOptions source_options = items_.OptionsFor(runner);
  source_options.skips_empty_rows = is_first_version;
  const Sources sources(arguments, source_options);

  written.results = runner.results();
  written.kept = item_options.columns.kept;
  written.inputs.insert(sources.files().begin(), sources.files().end());
  const std::unique_ptr<ResultWriter> writer = MakeResultWriter(written);
  job.writer = writer.get();
  if (job.output != "-") job.hash = JobHash(open, options, runner, preprocessing, result_flags, readout);
  if (job.output != "-" && form != ResultForm::kFolder) {
    const std::string table = job.shard.OwnPath(job.output);
    for (const std::string& path : {table, FollowLink(table) + ".partial"}) RequireNoInput(path, written.inputs);
  }
  const FolderHistory history =
      form == ResultForm::kFolder ? HistoryOf(job.output, job.shard, resume_) : FolderHistory::kSameJob;
  const bool may_hold_others = history != FolderHistory::kSameJob && IsFolder(job.output);
  if (may_hold_others && sources.can_be_opened_again()) ObjectTo(OtherResults(written, sources), history);

  runner.WarnOfResets(true);
  const JobSummary summary = RunAndReport(*sources.Open(), runner, job);
  preprocessing.Options().use->is_unknown = summary.reached.items - summary.reached.failed <= summary.resumed_at.items;
  if (may_hold_others && !sources.can_be_opened_again() && !summary.stopped_early)
    ObjectTo(OtherResults(written, (summary.reached.items + (job.shard.count > 1 ? 1 : 0)) * job.shard.count), history);
  return summary.stopped_early || summary.reached.failed > 0 ? kCheckFailed : kDone;
}

}  // namespace tensorctl::cli
