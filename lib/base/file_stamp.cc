#include "lib/base/file_stamp.h"

#include <sys/stat.h>

#include <mutex>
#include <utility>
#include <vector>

#include "lib/base/error.h"

namespace tensorctl {
namespace {

struct WatchedFile {
  std::string path;
  FileStamp stamp;
  std::weak_ptr<const void> mapping;
};

std::mutex watched_mutex;
std::vector<WatchedFile> watched_files;
thread_local MappedFileLog* current_log = nullptr;

std::optional<FileStamp> StampFrom(const struct stat& status) {
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return FileStamp{
      {status.st_dev, status.st_ino}, status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

void ForgetUnmappedFiles() {
  std::erase_if(watched_files, [](const WatchedFile& file) { return file.mapping.expired(); });
}

}  // namespace

std::optional<FileStamp> StampOf(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? StampFrom(status) : std::nullopt;
}

std::optional<FileStamp> StampOfDescriptor(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 ? StampFrom(status) : std::nullopt;
}

void NoteMappedFile(const std::string& path, const FileStamp& stamp, const std::shared_ptr<const void>& mapping) {
  if (current_log != nullptr) current_log->files.insert(stamp.identity);
  const std::lock_guard lock(watched_mutex);
  if (watched_files.size() == watched_files.capacity()) ForgetUnmappedFiles();
  watched_files.push_back({path, stamp, mapping});
}

void RequireMappedFilesUnchanged() {
  const std::lock_guard lock(watched_mutex);
  ForgetUnmappedFiles();
  for (const WatchedFile& file : watched_files) {
    const std::optional<FileStamp> now = StampOf(file.path);
    Require(!now || now->identity != file.stamp.identity || *now == file.stamp,
            "{}: it was rewritten while it was in use", file.path);
  }
}

MappedFileLog::MappedFileLog() : outer_(std::exchange(current_log, this)) {}

MappedFileLog::~MappedFileLog() { current_log = outer_; }

}  // namespace tensorctl
