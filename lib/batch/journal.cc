#include "lib/batch/journal.h"

#include <fcntl.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <filesystem>

#include "lib/base/error.h"
#include "lib/base/input_file.h"
#include "lib/base/output_file.h"
#include "lib/base/place.h"

namespace tensorctl {
namespace {

struct ProgressRecord {
  int version = 0;
  uint64_t job_hash = 0;
  Position position;
  int64_t bytes = 0;
};

std::optional<ProgressRecord> ParseRecord(const std::string& text) {
  ProgressRecord record;
  Position& position = record.position;
  const int fields = std::sscanf(text.c_str(),
                                 "tensorctl progress %d job %" SCNx64 " items %" SCNd64 " failed %" SCNd64
                                 " hash %" SCNx64 " bytes %" SCNd64 " meaning %" SCNx64,
                                 &record.version, &record.job_hash, &position.items, &position.failed,
                                 &position.item_hash, &record.bytes, &position.meaning_hash);
  const bool is_whole = (record.version == 1 && fields == 6) || (record.version == 2 && fields == 7);
  return is_whole && record.bytes >= 0 ? std::optional(record) : std::nullopt;
}

std::optional<ProgressRecord> RecordAt(const std::string& path) {
  std::string text;
  if (IsRegularFile(path)) Descriptor(path, O_RDONLY).ReadSome(text, 256);
  return ParseRecord(text);
}

std::string OwnOutput(const std::string& output, const Shard& shard) {
  return output == "-" || output.ends_with('/') ? output : shard.OwnPath(output);
}

std::string RecordPath(const std::string& output, const Shard& shard) {
  if (output.ends_with('/')) return output + '.' + shard.OwnPath("tensorctl.progress");
  std::filesystem::path path(shard.OwnPath(output));
  return path.replace_filename('.' + path.filename().string() + ".progress");
}

[[noreturn]] void FailOnOtherJob(const std::string& path) {
  Fail("{} holds results of another model or other flags; use those, or another --output", path);
}

}  // namespace

std::vector<std::string> RecordsInFolder(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(".tensorctl") && name.ends_with(".progress")) paths.push_back(folder + name);
  }
  return paths;
}

int ProgressVersionOf(const std::string& output, const Shard& shard) {
  const std::optional<ProgressRecord> record = RecordAt(RecordPath(output, shard));
  return record ? record->version : kProgressVersion;
}

FolderHistory HistoryOf(const std::string& folder, const Shard& shard, bool resume) {
  const std::string own = RecordPath(folder, shard);
  const std::string division = own.substr(shard.is_named ? own.rfind("-of-") : 0);
  const std::vector<std::string> records = RecordsInFolder(folder);
  if (records.empty()) return FolderHistory::kNone;
  const auto is_earlier = [&](const std::string& path) { return path == own ? !resume : !path.ends_with(division); };
  return std::ranges::any_of(records, is_earlier) ? FolderHistory::kEarlierJob : FolderHistory::kSameJob;
}

Journal::Journal(const std::string& output, const Shard& shard, uint64_t job_hash, bool resume,
                 const ResultWriter* writer)
    : path_(OwnOutput(output, shard)), target_(FollowLink(path_)), job_hash_(job_hash), writer_(writer) {
  if (path_ == "-" || (!is_folder() && PathExists(path_) && !IsRegularFile(path_))) {
    if (writer != nullptr && writer->has_spool())
      Fail(ErrorKind::kUsage, "{} is no file, and only .jsonl and .csv can go to a pipe", path_);
    table_.emplace(path_, O_WRONLY);
    return;
  }
  if (is_folder()) MakeFolders(path_);
  const std::string record_path = RecordPath(output, shard);
  Require(record_.emplace(record_path, O_RDWR | O_CREAT).TryLock(), "another process is writing {}", path_);
  const bool is_new = record_->size() == 0;
  bool goes_on = ReadRecord(resume);
  if (!is_folder()) {
    // A finished table is taken up again, in case there are more items now.
    std::error_code missing;
    if (goes_on && !PathExists(PartialPath()) &&
        std::filesystem::file_size(path_, missing) == static_cast<uintmax_t>(bytes_))
      return;
    OpenTable(O_WRONLY | O_CREAT);
    goes_on = goes_on && table_->size() >= bytes_;
  }
  if (!goes_on) {
    position_ = {};
    bytes_ = 0;
    if (!resume) version_ = kProgressVersion;
    WriteRecord();
    record_->Sync();  // The old count must not outlive the results that it counts.
  }
  counted_items_ = position_.items;
  if (table_) table_->Truncate(bytes_);
  if (is_folder()) RequireSameJobInFolder(record_path, is_new);
}

void Journal::OpenTable(int flags) {
  CopyMode(target_, table_.emplace(PartialPath(), flags).number());
  SyncFolderOf(target_);
}

// Whether there is a job to go on with.
bool Journal::ReadRecord(bool resume) {
  std::string text;
  record_->ReadSome(text, 256);
  // A table that is not resumed is replaced whole. In a folder, old files would stay among the new. A power cut may
  // leave a new record as zeros.
  if (text.find_first_not_of('\0') == std::string::npos || (!resume && !is_folder())) return false;
  const std::optional<ProgressRecord> record = ParseRecord(text);
  if (!record) Fail("the progress record of {} is damaged, or from another version of tensorctl", path_);
  if (record->job_hash != job_hash_) FailOnOtherJob(path_);
  version_ = record->version;
  position_ = record->position;
  bytes_ = record->bytes;
  return resume;
}

// This shard's record is there already, so of two jobs that start together at least one sees the other.
void Journal::RequireSameJobInFolder(const std::string& own_record, bool is_new) const {
  for (const std::string& path : RecordsInFolder(path_)) {
    const std::optional<ProgressRecord> other = RecordAt(path);
    if (!other || other->job_hash == job_hash_) continue;
    if (is_new) std::remove(own_record.c_str());
    FailOnOtherJob(path_);
  }
}

void Journal::WriteRecord() {
  const std::string meaning = version_ > 1 ? fmt::format(" meaning {:016x}", position_.meaning_hash) : "";
  record_->Overwrite(
      fmt::format("tensorctl progress {} job {:016x} items {:19} failed {:19} hash {:016x} bytes {:19}{}\n", version_,
                  job_hash_, position_.items, position_.failed, position_.item_hash, bytes_, meaning));
}

void Journal::CountOnDisk() {
  constexpr int kWorkPerWait = 20;
  if (!record_ || counted_items_ == position_.items) return;
  const auto started = std::chrono::steady_clock::now();
  // One call for a folder's many small files.
  table_ ? table_->Sync() : record_->SyncFileSystem();
  WriteRecord();
  counted_items_ = position_.items;
  const auto ended = std::chrono::steady_clock::now();
  next_count_ =
      ended + std::min<std::chrono::steady_clock::duration>(kWorkPerWait * (ended - started), std::chrono::minutes(1));
}

void Journal::Commit(std::string_view text, const Position& position) {
  if (!text.empty() && !table_) {
    Require(!writer_->has_spool(),
            "{} is complete, and cannot take the items that have come since; run without --resume", path_);
    RenameFile(target_, PartialPath());
    OpenTable(O_WRONLY);
    table_->Truncate(bytes_);
  }
  if (!text.empty()) table_->Write(text);
  bytes_ += std::ssize(text);
  position_ = position;
  if (std::chrono::steady_clock::now() >= next_count_) CountOnDisk();
}

void Journal::Finish() {
  if (!record_) return;
  if (table_) table_->Sync();
  CountOnDisk();
  if (table_ && writer_->has_spool()) {
    At(path_, [&] { writer_->Convert(PartialPath(), target_); });
    std::remove(PartialPath().c_str());
    bytes_ = static_cast<int64_t>(std::filesystem::file_size(target_));
  } else if (table_) {
    RenameFile(PartialPath(), target_);
  }
  if (table_) SyncFolderOf(target_);
  WriteRecord();
  record_->Sync();
}

}  // namespace tensorctl
