#include "lib/batch/journal.h"

#include <fcntl.h>

#include <cinttypes>
#include <cstdio>
#include <filesystem>

#include "lib/base/error.h"
#include "lib/base/input_file.h"
#include "lib/base/output_file.h"

namespace tensorctl {
namespace {

constexpr int kVersion = 1;

std::string RecordPath(const std::string& output, const Shard& shard) {
  if (output.ends_with('/')) return output + '.' + shard.OwnPath("tensorctl.progress");
  std::filesystem::path path(output);
  return path.replace_filename('.' + path.filename().string() + ".progress");
}

}  // namespace

Journal::Journal(const std::string& output, const Shard& shard, uint64_t job_hash, bool resume)
    : path_(output == "-" || output.ends_with('/') ? output : shard.OwnPath(output)), job_hash_(job_hash) {
  if (path_ == "-") {
    table_.emplace(path_, O_WRONLY);
    return;
  }
  const bool is_folder = path_.ends_with('/');
  if (is_folder) MakeFolders(path_);
  Require(record_.emplace(RecordPath(path_, shard), O_RDWR | O_CREAT).TryLock(), "another process is writing {}",
          path_);
  bool goes_on = ReadRecord(resume);
  if (!is_folder) {
    // A finished table is taken up again, in case there are more items now.
    std::error_code missing;
    const bool is_finished = goes_on && !PathExists(PartialPath()) &&
                             std::filesystem::file_size(path_, missing) == static_cast<uintmax_t>(bytes_);
    if (is_finished) return;
    goes_on = table_.emplace(PartialPath(), O_WRONLY | O_CREAT).size() >= bytes_ && goes_on;
  }
  if (!goes_on) {
    position_ = {};
    bytes_ = 0;
    WriteRecord();
  }
  if (table_) table_->Truncate(bytes_);
}

// Whether there is a job to go on with.
bool Journal::ReadRecord(bool resume) {
  std::string text;
  record_->ReadSome(text, 256);
  // A table that is not resumed is replaced whole. In a folder, old files would stay among the new.
  if (text.empty() || (!resume && !path_.ends_with('/'))) return false;
  int version = 0;
  uint64_t job_hash = 0;
  const int fields = std::sscanf(
      text.c_str(),
      "tensorctl progress %d job %" SCNx64 " items %" SCNd64 " failed %" SCNd64 " hash %" SCNx64 " bytes %" SCNd64,
      &version, &job_hash, &position_.items, &position_.failed, &position_.item_hash, &bytes_);
  Require(fields == 6 && version == kVersion && bytes_ >= 0,
          "the progress record of {} is damaged, or from another version of tensorctl", path_);
  Require(job_hash == job_hash_, "{} holds results of another model or other flags; use those, or another --output",
          path_);
  return resume;
}

void Journal::WriteRecord() {
  if (!record_) return;
  record_->Overwrite(
      fmt::format("tensorctl progress {} job {:016x} items {:19} failed {:19} hash {:016x} bytes {:19}\n", kVersion,
                  job_hash_, position_.items, position_.failed, position_.item_hash, bytes_));
}

void Journal::Commit(std::string_view text, const Position& position) {
  if (!text.empty() && !table_) {
    RenameFile(path_, PartialPath());
    table_.emplace(PartialPath(), O_WRONLY).Truncate(bytes_);
  }
  if (!text.empty()) table_->Write(text);
  bytes_ += std::ssize(text);
  position_ = position;
  WriteRecord();
}

void Journal::Finish() {
  if (!table_ || !record_) return;
  table_->Sync();
  RenameFile(PartialPath(), path_);
}

}  // namespace tensorctl
