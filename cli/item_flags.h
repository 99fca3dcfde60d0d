// What the subcommands that take many items share: --each, and a job's progress and failures on the console.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/shared_flags.h"
#include "lib/batch/job.h"
#include "lib/sources/sources.h"

namespace tensorctl::cli {

struct ItemFlags {
  std::vector<std::string> sources;
  std::vector<std::string> columns;
  int64_t batch_size = 0;
  bool pads = false;
  bool has_lines = false;
  bool fail_fast = false;

  void Declare(Flags& flags, const char* each_help);
  bool is_any_given() const {
    return batch_size > 0 || pads || has_lines || fail_fast || !columns.empty();
  }  // But --each.

  ItemOptions Options(const Preprocessing& preprocessing) const;
  SourceOptions OptionsFor(const ItemRunner& runner) const;
};

// "a,b", where a name with a comma is quoted as in CSV.
std::vector<std::string> ColumnNames(std::string_view flag, std::string_view list);

// Adds a feed without a value for each input that the items are to give. `sources` are [NAME=]SOURCE.
std::vector<SourceArgument> AddItemFeeds(std::span<const std::string> sources, const Names& names,
                                         std::span<const Endpoint> outputs, ItemOptions& options,
                                         std::vector<Feed>& feeds);

// A model that is ready for items, and gives real values.
class MeasuredModel {
 public:
  // `truth` may be a column, which is then no input.
  MeasuredModel(OpenModel& open, const ItemFlags& items, const Preprocessing& preprocessing,
                const SessionFlags& session_flags, const std::string& truth = "");

  const std::vector<SourceArgument>& arguments() const { return arguments_; }
  ItemRunner& runner() { return runner_; }

 private:
  ItemOptions options_;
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
