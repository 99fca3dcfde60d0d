// What the subcommands that take many items share: --each, and a job's progress and failures on the console.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/shared_flags.h"
#include "lib/batch/job.h"

namespace tensorctl::cli {

struct ItemFlags {
  std::vector<std::string> sources;
  int64_t batch_size = 0;
  bool fail_fast = false;

  void Declare(Flags& flags, const char* each_help);
};

// Adds a feed without a value for each input that the items are to give. `sources` are [NAME=]SOURCE.
std::vector<SourceArgument> AddItemFeeds(std::span<const std::string> sources, const Names& names,
                                         std::span<const Endpoint> outputs, std::vector<Feed>& feeds);

// A model that is ready for items, and gives real values.
class MeasuredModel {
 public:
  MeasuredModel(OpenModel& open, const ItemFlags& items, const SessionFlags& session_flags);

  const std::vector<SourceArgument>& arguments() const { return arguments_; }
  ItemRunner& runner() { return runner_; }

 private:
  std::vector<SourceArgument> arguments_;
  ItemRunner runner_;
};

// Any other number of outputs is a usage error, which says that `user` needs one.
const Endpoint& OnlyOutput(const OpenModel& open, std::string_view user);

std::string FailureText(const Item& item, const std::string& error);

// Shows the progress and each failure, and ends with a line of counts.
JobSummary RunAndReport(ItemSource& source, ItemRunner& runner, JobOptions& job);

// One name a line.
std::vector<std::string> ReadLabels(const std::string& path);

}  // namespace tensorctl::cli
