// A job's output, and the record of how far it has come. Results are written first and counted afterwards, so
// whenever the process dies the record is true, and whatever lies past it is simply done again.
//
// The record is one line in a hidden file beside a table or inside a folder. It stays when the job is done.
// A table grows as PATH.partial, and gets its own name at the end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lib/batch/descriptor.h"
#include "lib/batch/shard.h"

namespace tensorctl {

struct Position {
  int64_t items = 0;  // Of this shard, failed ones included.
  int64_t failed = 0;
  uint64_t item_hash = 0;  // Of those items, in order.
};

class Journal {
 public:
  // `output` is a table, a folder ending in "/", or "-", which keeps no record. `job_hash` stands for the
  // model and the flags.
  Journal(const std::string& output, const Shard& shard, uint64_t job_hash, bool resume);

  const Position& position() const { return position_; }
  bool has_text() const { return bytes_ > 0; }

  // `text` goes to the table, and is the whole of what lies between the last position and this one.
  void Commit(std::string_view text, const Position& position);
  void Finish();

 private:
  bool ReadRecord(bool resume);
  void WriteRecord();
  std::string PartialPath() const { return path_ + ".partial"; }

  const std::string path_;
  const uint64_t job_hash_;
  Position position_;
  int64_t bytes_ = 0;
  std::optional<Descriptor> record_;
  std::optional<Descriptor> table_;
};

}  // namespace tensorctl
