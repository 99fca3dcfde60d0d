// One model over many items. Listing, running and writing overlap, and only a few items are in memory at a time.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "lib/batch/journal.h"
#include "lib/batch/runner.h"

namespace tensorctl {

struct JobOptions {
  std::string output = "-";
  ResultWriter* writer = nullptr;  // Null for a job that measures.
  Shard shard;
  bool resume = false;
  bool fail_fast = false;
  uint64_t hash = 0;  // Of everything but the items that the results depend on.

  ItemRunner* twin = nullptr;  // Also runs each item. Its results follow the first model's.

  // Called by one thread at a time, in the items' order. `share` is from 0 to 1, or 0 if it is not known.
  std::function<void(const Item&, const std::string& error)> on_failure;
  std::function<void(const Position&, double share)> on_progress;
  // What it throws is the item's failure.
  std::function<void(const Item&, const std::string& id, std::span<const NamedTensor> results, int64_t position)>
      measure;
};

struct JobSummary {
  Position resumed_at;
  Position reached;
  bool stopped_early = false;  // By fail_fast. The item that failed is not counted, so resuming tries it again.
};

JobSummary RunJob(ItemSource& source, ItemRunner& runner, const JobOptions& options);

}  // namespace tensorctl
