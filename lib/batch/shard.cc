#include "lib/batch/shard.h"

#include <filesystem>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

constexpr int64_t kUnset = -1;

int64_t NumberIn(std::string_view text) { return ParseInteger(text).value_or(kUnset); }

// Ranks within a task of an array count as shards too. The count is kUnset where the scheduler does not tell it.
Shard FromScheduler(FunctionRef<const char*(const char*)> variable) {
  const auto number = [&](const char* name) {
    const char* text = variable(name);
    return text != nullptr ? NumberIn(text) : kUnset;
  };
  Shard rank{kUnset};
  // Only srun sets SLURM_STEP_NUM_TASKS. A batch script has SLURM_NTASKS too, though it runs just once.
  for (const auto& [index, count] : {std::pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
                                     {"PMI_RANK", "PMI_SIZE"},
                                     {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
    if (rank.index == kUnset && number(index) >= 0 && number(count) > 0) rank = {number(index), number(count)};
  }
  Shard task{number("JOB_COMPLETION_INDEX"), kUnset};
  if (number("SLURM_ARRAY_TASK_ID") >= 0) {
    // An array such as --array=3,7 repeats some shards of a larger job, and does not say how large.
    const int64_t count = number("SLURM_ARRAY_TASK_COUNT");
    task = {number("SLURM_ARRAY_TASK_ID"), number("SLURM_ARRAY_TASK_MAX") == count - 1 ? count : kUnset};
  }
  if (task.index == kUnset && rank.index == kUnset)
    Fail(ErrorKind::kUsage, "--shard auto found no index from Slurm, Kubernetes or MPI in the environment");
  if (task.index == kUnset || rank.index == kUnset) return task.index == kUnset ? rank : task;
  return {task.index * rank.count + rank.index, task.count == kUnset ? kUnset : task.count * rank.count};
}

}  // namespace

std::string Shard::OwnPath(const std::string& path) const {
  if (!is_named) return path;
  std::filesystem::path own(path);
  return own.replace_filename(
      fmt::format("{}-{:05}-of-{:05}{}", own.stem().string(), index, count, own.extension().string()));
}

Shard ParseShard(std::string_view text, FunctionRef<const char*(const char*)> variable) {
  const size_t slash = text.find('/');
  const bool is_automatic = text.substr(0, slash) == "auto";
  Shard shard = is_automatic ? FromScheduler(variable) : Shard{NumberIn(text.substr(0, slash)), kUnset};
  if (slash != std::string_view::npos) shard.count = NumberIn(text.substr(slash + 1));
  if (text == "auto" && shard.count == kUnset)
    Fail(ErrorKind::kUsage, "the environment does not say how many shards there are: use --shard auto/N");
  if (shard.index < 0 || shard.index >= shard.count) {
    Fail(ErrorKind::kUsage, "--shard {} is not I/N with I from 0 to N-1{}", text,
         is_automatic ? fmt::format(": I is {}", shard.index) : "");
  }
  shard.is_named = true;
  return shard;
}

}  // namespace tensorctl
