#include "cli/each.h"

#include <cstdlib>
#include <filesystem>

#include "cli/console.h"
#include "lib/base/place.h"
#include "lib/batch/fingerprint.h"
#include "lib/batch/job.h"
#include "lib/codecs/hash.h"

namespace tensorctl::cli {
namespace {

// A second run would take the first one's results for items.
void RequireOutside(const std::string& output, const std::string& source) {
  if (output == "-" || !PathExists(source)) return;
  const std::string from = std::filesystem::canonical(source).string() + '/';
  const std::string to = std::filesystem::weakly_canonical(std::filesystem::absolute(output)).string() + '/';
  if (to.starts_with(from)) Fail(ErrorKind::kUsage, "--output {} is inside --each {}", output, source);
}

}  // namespace

void EachFlags::Declare(Flags& flags) {
  constexpr int64_t kLargest = 1 << 20;
  items_.Declare(flags,
                 "Run once per item of a folder, a quoted glob, @LIST, .jsonl, .csv, .tfrecord, .npy or -; --output is "
                 ".jsonl, .csv or a folder");
  flags.Switch("--resume", resume_, "With --each: go on where an earlier run to the same --output ended");
  flags.Text("--shard", "I/N|auto[/N]", shard_, "With --each: do only every Nth item, from item I on");
  flags.Switch("--keep-state", keeps_state_, "With --each: carry variables from item to item, in their order");
  flags.Switch("--dequantize", dequantizes_, "Give the real values of quantized outputs, not their integers");
  flags.Integer("--top-k", top_k_, 1, kLargest, "In place of a classifier's scores, give the best classes");
  flags.Text("--labels", "FILE", labels_,
             "With --top-k: the classes' names, one a line (default: those packed in the model)");
}

bool EachFlags::IsWanted(bool expects) const {
  if (items_.sources.empty() && (resume_ || items_.fail_fast || items_.batch_size > 0 || !shard_.empty())) {
    Fail(ErrorKind::kUsage, "--resume, --shard, --fail-fast and --batch-size need --each");
  }
  if (keeps_state_ && items_.sources.empty())
    Fail(ErrorKind::kUsage, "--keep-state needs --each; --steps repeats one run");
  if (keeps_state_ && (resume_ || items_.batch_size > 1 || !shard_.empty()))
    Fail(
        ErrorKind::kUsage,
        "--keep-state takes all items one after the other, so it does not work with --resume, --shard or --batch-size");
  if (!labels_.empty() && top_k_ == 0) Fail(ErrorKind::kUsage, "--labels needs --top-k");
  if (!items_.sources.empty() && expects) Fail(ErrorKind::kUsage, "--expect does not work with --each");
  if (top_k_ > 0 && expects) Fail(ErrorKind::kUsage, "--expect does not work with --top-k");
  return !items_.sources.empty();
}

TopClasses EachFlags::Top(const OpenModel& open) const {
  if (top_k_ > 0) OnlyOutput(open, "--top-k");
  if (!labels_.empty()) return {top_k_, ReadLabels(labels_)};
  if (top_k_ == 0 || !open.model.labels) return {top_k_};
  return {top_k_, At(open.model.path, [&] { return open.model.labels(open.outputs[0].tensor); }), true};
}

ExitStatus EachFlags::Run(OpenModel& open, const SessionFlags& session_flags, const PixelFlags& pixels,
                          const std::string& output) const {
  JobOptions job{.output = output.empty() ? "-" : output,
                 .top = Top(open),
                 .batch_size = items_.batch_size,
                 .resume = resume_,
                 .fail_fast = items_.fail_fast};
  ResultFormOf(job.output);
  if (resume_ && job.output == "-") Fail(ErrorKind::kUsage, "--resume needs an --output");
  if (!shard_.empty())
    job.shard = ParseShard(shard_, [](const char* name) -> const char* { return std::getenv(name); });
  for (const Endpoint& endpoint : open.outputs) job.result_names.push_back(endpoint.name);
  if (top_k_ > 0) job.result_names = job.top.Names();

  const std::vector<SourceArgument> arguments = AddItemFeeds(items_.sources, open.names, open.outputs, open.feeds);
  for (const SourceArgument& argument : arguments) RequireOutside(job.output, argument.source);
  const SessionOptions options = session_flags.Options(open.names, open.feeds, open.outputs);
  const std::unique_ptr<ItemSource> source = OpenItems(arguments, pixels.Options());
  ItemRunner runner = At(open.model.path, [&] {
    return ItemRunner(open.names, open.feeds, open.outputs, options, {keeps_state_, dequantizes()});
  });
  if (runner.changes_state() && !keeps_state_)
    PrintWarning("a run changes the model's state, which is reset for each item; --keep-state carries it on");

  if (job.output != "-") {
    job.hash = Fingerprint64(fmt::format("{} {} {} {} {} {} {}", ModelFingerprint(open.model), runner.fingerprint(),
                                         pixels.Text(), options.seed, options.precision, items_.batch_size, top_k_));
    if (keeps_state_ || dequantizes_)
      job.hash = JoinFingerprints(job.hash, (keeps_state_ ? 2 : 0) + (dequantizes_ ? 1 : 0));
    for (const auto& list :
         {items_.sources, options.inputs, options.outputs, options.init, job.result_names, job.top.labels}) {
      job.hash = JoinFingerprints(job.hash, TensorFingerprint(Tensor::Vector(list)));
    }
  }
  const JobSummary summary = RunAndReport(*source, runner, job);
  return summary.stopped_early || summary.reached.failed > 0 ? kCheckFailed : kDone;
}

}  // namespace tensorctl::cli
