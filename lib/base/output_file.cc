#include "lib/base/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "lib/base/error.h"

namespace tensorctl {
namespace {

// What a signal handler can see. A path that finds no free slot is still removed by its destructor.
std::array<std::atomic<const char*>, 1024> temporary_paths;

void ReplaceSlot(const char* from, const char* to) {
  for (auto& slot : temporary_paths) {
    const char* expected = from;
    if (slot.compare_exchange_strong(expected, to)) return;
  }
}

[[noreturn]] void FailToWrite(const std::string& path, int error = errno) {
  const bool is_bad_path = error == ENOENT || error == ENOTDIR || error == EISDIR || error == ENAMETOOLONG;
  Fail(is_bad_path ? ErrorKind::kBadInput : ErrorKind::kResource, "cannot write {}: {}", path, std::strerror(error));
}

std::string TemporaryNameBeside(const std::string& path) {
  static std::atomic<int> count;
  return std::filesystem::path(path).replace_filename(fmt::format(".tensorctl-{}-{}.tmp", getpid(), count++));
}

// Renaming onto a symbolic link would replace the link, not the file that the user means.
std::string FollowLink(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_symlink(path, error)) return path;
  const std::string target = std::filesystem::canonical(path, error);
  return error ? path : target;
}

}  // namespace

TemporaryPath::TemporaryPath(std::string path) : path_(std::move(path)) { ReplaceSlot(nullptr, path_.c_str()); }

TemporaryPath::~TemporaryPath() {
  std::remove(path_.c_str());
  ReplaceSlot(path_.c_str(), nullptr);
}

void RemoveTemporaryPaths() {
  for (bool removed = true; removed;) {  // A folder goes once it is empty.
    removed = false;
    for (const auto& slot : temporary_paths) {
      const char* path = slot.load();
      if (path != nullptr && (unlink(path) == 0 || rmdir(path) == 0)) removed = true;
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
    const std::string& name = temporary_.emplace_back(TemporaryNameBeside(path_)).path();
    descriptor_ = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? status.st_mode & 0777 : 0666);
  }
  if (descriptor_ < 0) FailToWrite(path_);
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

void OutputFile::Close() {
  if (descriptor_ >= 0 && close(std::exchange(descriptor_, -1)) != 0) FailToWrite(path_);
}

void OutputFile::Commit() {
  Close();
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
  if (mkdir(entries_.emplace_back(TemporaryNameBeside(path_)).path().c_str(), 0777) != 0) FailToWrite(path_);
}

OutputFolder::~OutputFolder() {
  while (!entries_.empty()) entries_.pop_back();
}

std::string OutputFolder::Add(std::string_view name) {
  const std::string& root = entries_.front().path();
  for (size_t slash = name.find('/'); slash != std::string_view::npos; slash = name.find('/', slash + 1)) {
    const std::string folder = fmt::format("{}/{}", root, name.substr(0, slash));
    if (mkdir(folder.c_str(), 0777) == 0) entries_.emplace_back(folder);
  }
  return entries_.emplace_back(fmt::format("{}/{}", root, name)).path();
}

void OutputFolder::Commit() {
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

void MakeFolders(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) FailToWrite(path, error.value());
}

}  // namespace tensorctl
