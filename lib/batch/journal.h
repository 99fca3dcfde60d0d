// A job's output, and the record of how far it has come. Results reach the disk first and are counted afterwards, so
// whenever the process dies or the power fails the record is true, and whatever lies past it is simply done again.
//
// The record is one line in a hidden file beside a table or inside a folder. It stays when the job is done.
// A table grows as PATH.partial, and gets its own name at the end.
//
// Version 1 has no `meaning`, and its jobs pass over rows of empty cells. A job keeps the version that it began with.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/descriptor.h"
#include "lib/batch/results.h"
#include "lib/batch/shard.h"

namespace tensorctl {

struct Position {
  int64_t items = 0;  // Of this shard, failed ones included.
  int64_t failed = 0;
  uint64_t item_hash = 0;     // Of those items' names and rows, in order.
  uint64_t meaning_hash = 0;  // Of their headers and files.
};

inline constexpr int kProgressVersion = 2;

// The paths of every shard's record. The folder ends in a slash.
std::vector<std::string> RecordsInFolder(const std::string& folder);

// Of the record that --resume would go on from. kProgressVersion if there is none.
int ProgressVersionOf(const std::string& output, const Shard& shard);

enum class FolderHistory {
  kNone,
  kSameJob,     // It is resumed, or its other shards have begun.
  kEarlierJob,  // This shard has written there, or one that divided the items otherwise.
};

FolderHistory HistoryOf(const std::string& folder, const Shard& shard, bool resume);

class Journal {
 public:
  // `output` is a table, a folder ending in "/", or "-". That and a pipe keep no record. `job_hash` stands for the
  // model and the flags. The writer is null if nothing is written.
  Journal(const std::string& output, const Shard& shard, uint64_t job_hash, bool resume, const ResultWriter* writer);

  const Position& position() const { return position_; }
  bool has_text() const { return bytes_ > 0; }
  bool has_record() const { return record_.has_value(); }
  bool checks_meaning() const { return has_record() && version_ > 1; }

  // `text` goes to the table, and is the whole of what lies between the last position and this one. It is counted in
  // the record as often as waiting for the disk takes a twentieth of the time.
  void Commit(std::string_view text, const Position& position);
  void CountOnDisk();
  void Finish();

 private:
  bool is_folder() const { return path_.ends_with('/'); }
  bool ReadRecord(bool resume);
  void RequireSameJobInFolder(const std::string& own_record, bool is_new) const;
  void WriteRecord();
  void OpenTable(int flags);
  std::string PartialPath() const { return target_ + ".partial"; }

  const std::string path_;
  const std::string target_;  // Where the path leads.
  const uint64_t job_hash_;
  const ResultWriter* writer_;
  int version_ = kProgressVersion;
  Position position_;
  int64_t bytes_ = 0;
  int64_t counted_items_ = 0;
  std::chrono::steady_clock::time_point next_count_;
  std::optional<Descriptor> record_;
  std::optional<Descriptor> table_;
};

}  // namespace tensorctl
