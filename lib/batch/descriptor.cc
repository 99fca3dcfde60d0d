#include "lib/batch/descriptor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "lib/base/error.h"
#include "lib/base/output_file.h"

namespace tensorctl {

Descriptor::Descriptor(std::string path, int flags)
    : path_(std::move(path)),
      writes_(flags != O_RDONLY),
      number_(path_ == "-" ? dup(writes_ ? STDOUT_FILENO : STDIN_FILENO)
                           : open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (number_ < 0) FailWithErrno();
}

Descriptor::~Descriptor() { close(number_); }

void Descriptor::FailWithErrno() const {
  const int error = errno;
  if (writes_) FailToWrite(path_ == "-" ? "standard output" : path_, error);
  const bool is_bad_path = error == ENOENT || error == ENOTDIR || error == EISDIR || error == ENAMETOOLONG ||
                           error == EACCES || error == ELOOP;
  Fail(is_bad_path ? ErrorKind::kBadInput : ErrorKind::kResource, "{}: {}", path_,
       std::generic_category().message(error));
}

int64_t Descriptor::size() const {
  struct stat status {};
  return fstat(number_, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

bool Descriptor::ReadSome(std::string& bytes, size_t most) {
  const size_t before = bytes.size();
  bytes.resize(before + most);
  ssize_t count = 0;
  while ((count = read(number_, bytes.data() + before, most)) < 0) {
    if (errno != EINTR) FailWithErrno();
  }
  bytes.resize(before + count);
  return count > 0;
}

void Descriptor::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(number_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) FailWithErrno();
    if (count > 0) bytes.remove_prefix(count);
  }
}

void Descriptor::Overwrite(std::string_view bytes) {
  errno = ENOSPC;  // What a short write means.
  if (pwrite(number_, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) FailWithErrno();
}

void Descriptor::Truncate(int64_t size) {
  if (ftruncate(number_, size) != 0 || lseek(number_, size, SEEK_SET) < 0) FailWithErrno();
}

void Descriptor::Sync() {
  if (fdatasync(number_) != 0 && errno != EINVAL) FailWithErrno();
}

// Some cluster file systems have no locks at all, which is no reason to stop.
bool Descriptor::TryLock() { return flock(number_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

Bytes ReadSmallFile(const std::string& path) {
  constexpr int64_t kLargestCopied = 1 << 20;
  Descriptor file(path, O_RDONLY);
  const int64_t size = file.size();
  if (size == 0 || size > kLargestCopied) return MapFile(path);
  std::string bytes;
  while (std::ssize(bytes) < size && file.ReadSome(bytes, size - bytes.size())) {
  }
  return Bytes::Of(std::move(bytes));
}

void RenameFile(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) FailToWrite(to);
}

}  // namespace tensorctl
