// An open file that is read or written piece by piece. Errors name its path.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tensorctl {

class Descriptor {
 public:
  // `flags` are those of open(2). "-" is standard input for reading, and otherwise standard output.
  Descriptor(std::string path, int flags);
  Descriptor(const Descriptor&) = delete;
  ~Descriptor();

  // A file under $TMPDIR that has no name, so that nothing is left behind.
  static std::shared_ptr<Descriptor> Temporary();

  int number() const { return number_; }
  int64_t size() const;  // 0 for a pipe.

  // Appends what is ready, up to `most` bytes. False at the end.
  bool ReadSome(std::string& bytes, size_t most);
  // Fewer only at the end. Threads may call it at once.
  void ReadAt(int64_t offset, int64_t count, std::string& bytes) const;
  void Write(std::string_view bytes);
  // Writes over the file's start, in one call, so that a killed process leaves the old bytes or the new.
  void Overwrite(std::string_view bytes);
  void Truncate(int64_t size);  // Writing goes on from there.
  void Sync();
  void SyncFileSystem();
  // False if another process holds the file. The lock ends with this object or its process.
  bool TryLock();

 private:
  [[noreturn]] void FailWithErrno() const;

  std::string path_;
  bool writes_;
  int number_;
};

// Makes sure that the name is on the disk.
void SyncFolderOf(const std::string& path);

void RenameFile(const std::string& from, const std::string& to);

}  // namespace tensorctl
