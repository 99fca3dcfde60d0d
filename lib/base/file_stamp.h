// Which file a path leads to, and whether it has been written since.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>

namespace tensorctl {

// The same under every name and link.
struct FileIdentity {
  uint64_t device = 0;
  uint64_t inode = 0;

  auto operator<=>(const FileIdentity&) const = default;
};

struct FileStamp {
  FileIdentity identity;
  int64_t size = 0;
  int64_t modified = 0;  // In nanoseconds.

  bool operator==(const FileStamp&) const = default;
};

// Nothing for anything but a regular file.
std::optional<FileStamp> StampOf(const std::string& path);
std::optional<FileStamp> StampOfDescriptor(int descriptor);

// MapFile reports each file here. It is watched for as long as its mapping lives.
void NoteMappedFile(const std::string& path, const FileStamp& stamp, const std::shared_ptr<const void>& mapping);

// A mapping shows what is written over its file, so results computed since the last call may mix old and new. That is
// bad input. A file that was replaced under its name is no trouble.
void RequireMappedFilesUnchanged();

// Collects the files that this thread maps while it lives.
class MappedFileLog {
 public:
  MappedFileLog();
  MappedFileLog(const MappedFileLog&) = delete;
  ~MappedFileLog();

  std::set<FileIdentity> files;

 private:
  MappedFileLog* outer_;
};

}  // namespace tensorctl
