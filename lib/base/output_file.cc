#include "lib/base/output_file.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <set>
#include <utility>

#include "lib/base/error.h"
#include "lib/base/input_file.h"

namespace tensorctl {
namespace {

std::atomic<bool> is_ending = false;
std::atomic<int> changes_under_way = 0;
thread_local int own_changes = 0;

// Spans a change to temporary paths. RemoveTemporaryPaths() waits for those under way, and no other starts after it.
class Change {
 public:
  Change() {
    if (own_changes++ > 0) return;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask_);
    ++changes_under_way;
    if (!is_ending) return;
    --changes_under_way;
    for (;;) pause();
  }
  Change(const Change&) = delete;
  ~Change() {
    if (--own_changes > 0) return;
    --changes_under_way;
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }

 private:
  sigset_t mask_{};
};

std::mutex paths_mutex;
auto& temporary_paths = *new std::set<const char*>();  // Never destroyed: a signal may come during exit.

std::string TemporaryNameBeside(const std::string& path) {
  static std::atomic<int> count;
  return std::filesystem::path(path).replace_filename(fmt::format(".tensorctl-{}-{}.tmp", getpid(), count++));
}

}  // namespace

std::string FollowLink(const std::string& path) {
  constexpr int kMostLinks = 40;
  std::filesystem::path target = path;
  std::error_code error;
  for (int i = 0; std::filesystem::is_symlink(target, error); ++i) {
    if (i == kMostLinks) FailToWrite(path, ELOOP);
    target = target.parent_path() / std::filesystem::read_symlink(target, error);
  }
  return target;
}

void CopyMode(const std::string& from, int descriptor) {
  struct stat status {};
  if (stat(from.c_str(), &status) == 0) fchmod(descriptor, status.st_mode & 0777);
}

void FailToWrite(const std::string& path, int error) {
  const bool is_bad_path = error == ENOENT || error == ENOTDIR || error == EISDIR || error == ENAMETOOLONG;
  Fail(is_bad_path ? ErrorKind::kBadInput : ErrorKind::kResource, "cannot write {}: {}", path, std::strerror(error));
}

TemporaryPath::TemporaryPath(std::string path) : path_(std::move(path)) {
  const Change change;
  const std::lock_guard lock(paths_mutex);
  temporary_paths.insert(path_.c_str());
}

TemporaryPath::~TemporaryPath() {
  const Change change;
  std::remove(path_.c_str());
  const std::lock_guard lock(paths_mutex);
  temporary_paths.erase(path_.c_str());
}

void RemoveTemporaryPaths() {
  is_ending = true;
  while (changes_under_way > (own_changes > 0 ? 1 : 0)) sched_yield();
  for (bool removed = true; removed;) {  // A folder goes once it is empty.
    removed = false;
    for (const char* path : temporary_paths) {
      if (unlink(path) == 0 || rmdir(path) == 0) removed = true;
    }
  }
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat status {};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (path_ == "-") {
    path_ = "standard output";
    descriptor_ = dup(STDOUT_FILENO);
  } else if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    path_ = FollowLink(path_);
    const Change change;
    const std::string& name = temporary_.emplace_back(TemporaryNameBeside(path_)).path();
    descriptor_ = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? status.st_mode & 0777 : 0666);
    if (exists && descriptor_ >= 0) CopyMode(path_, descriptor_);  // The umask may have taken some of it.
  }
  if (descriptor_ < 0) FailToWrite(path_);
}

OutputFile::OutputFile(std::string path, std::string temporary) : path_(std::move(path)) {
  const Change change;
  const std::string& name = temporary_.emplace_back(std::move(temporary)).path();
  descriptor_ = open(name.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (descriptor_ < 0) FailToWrite(path_);
  CopyMode(path_, descriptor_);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void OutputFile::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) FailToWrite(path_);
    if (count > 0) bytes.remove_prefix(count);
  }
}

void OutputFile::Sync() {
  if (fdatasync(descriptor_) != 0 && errno != EINVAL) FailToWrite(path_);
}

void OutputFile::Close() {
  if (descriptor_ >= 0 && close(std::exchange(descriptor_, -1)) != 0) FailToWrite(path_);
}

void OutputFile::Commit() {
  Close();
  const Change change;
  if (!temporary_.empty() && rename(temporary_.front().path().c_str(), path_.c_str()) != 0) FailToWrite(path_);
}

void WriteFile(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.Write(bytes);
  file.Commit();
}

OutputFolder::OutputFolder(std::string path) : path_(std::move(path)) {
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
  path_ = FollowLink(path_);
  MakeFolders(ParentFolder(path_));
  const Change change;
  if (mkdir(entries_.emplace_back(TemporaryNameBeside(path_)).path().c_str(), 0777) != 0) FailToWrite(path_);
}

OutputFolder::~OutputFolder() {
  while (!entries_.empty()) entries_.pop_back();
}

std::string OutputFolder::Add(std::string_view name) {
  const Change change;
  const std::string& root = entries_.front().path();
  for (size_t slash = name.find('/'); slash != std::string_view::npos; slash = name.find('/', slash + 1)) {
    const std::string folder = fmt::format("{}/{}", root, name.substr(0, slash));
    if (mkdir(folder.c_str(), 0777) == 0) entries_.emplace_back(folder);
  }
  return entries_.emplace_back(fmt::format("{}/{}", root, name)).path();
}

void OutputFolder::Commit() {
  const Change change;
  // No portable call replaces a folder that has contents, so the old one steps aside first.
  const std::string aside = TemporaryNameBeside(path_);
  const bool replaces = rename(path_.c_str(), aside.c_str()) == 0;
  if (rename(entries_.front().path().c_str(), path_.c_str()) != 0) {
    const int error = errno;
    if (replaces) rename(aside.c_str(), path_.c_str());
    FailToWrite(path_, error);
  }
  std::error_code ignored;
  if (replaces) std::filesystem::remove_all(aside, ignored);
}

std::string FolderForTemporaryFiles() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

void MakeFolders(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) FailToWrite(path, error.value());
}

}  // namespace tensorctl
