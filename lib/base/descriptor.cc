#include "lib/base/descriptor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "lib/base/error.h"
#include "lib/base/input_file.h"
#include "lib/base/output_file.h"

namespace tensorctl {

Descriptor::Descriptor(std::string path, int flags)
    : path_(std::move(path)),
      writes_(flags != O_RDONLY),
      number_(path_ == "-" ? dup(writes_ ? STDOUT_FILENO : STDIN_FILENO)
                           : open(path_.c_str(), flags | O_CLOEXEC, (flags & O_EXCL) != 0 ? 0600 : 0666)) {
  if (number_ < 0) FailWithErrno();
}

Descriptor::~Descriptor() { close(number_); }

std::shared_ptr<Descriptor> Descriptor::Temporary() {
  std::random_device random;
  const TemporaryPath name(fmt::format("{}/.tensorctl-{:08x}{:08x}", FolderForTemporaryFiles(), random(), random()));
  auto file = std::make_shared<Descriptor>(name.path(), O_RDWR | O_CREAT | O_EXCL);
  file->path_ = fmt::format("a temporary file in {}, which TMPDIR sets", FolderForTemporaryFiles());
  return file;
}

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

void Descriptor::ReadAt(int64_t offset, int64_t count, std::string& bytes) const {
  bytes.resize(count);
  for (int64_t done = 0; done < count;) {
    const ssize_t more = pread(number_, bytes.data() + done, count - done, offset + done);
    if (more < 0 && errno != EINTR) FailWithErrno();
    if (more == 0) return bytes.resize(done);
    if (more > 0) done += more;
  }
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

void Descriptor::SyncFileSystem() {
  if (syncfs(number_) != 0) FailWithErrno();
}

// Some cluster file systems have no locks at all, which is no reason to stop.
bool Descriptor::TryLock() { return flock(number_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

// Not every file system can, and a folder that may be written need not be readable.
void SyncFolderOf(const std::string& path) {
  const int folder = open(ParentFolder(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

void RenameFile(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) FailToWrite(to);
}

}  // namespace tensorctl
