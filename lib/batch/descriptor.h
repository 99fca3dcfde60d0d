// An open file that is read or written piece by piece. Errors name its path.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/input_file.h"

namespace tensorctl {

class Descriptor {
 public:
  // `flags` are those of open(2). "-" is standard input for reading, and otherwise standard output.
  Descriptor(std::string path, int flags);
  Descriptor(const Descriptor&) = delete;
  ~Descriptor();

  int64_t size() const;  // 0 for a pipe.

  // Appends what is ready, up to `most` bytes. False at the end.
  bool ReadSome(std::string& bytes, size_t most);
  void Write(std::string_view bytes);
  // Writes over the file's start, in one call, so that a killed process leaves the old bytes or the new.
  void Overwrite(std::string_view bytes);
  void Truncate(int64_t size);  // Writing goes on from there.
  void Sync();
  // False if another process holds the file. The lock ends with this object or its process.
  bool TryLock();

 private:
  [[noreturn]] void FailWithErrno() const;

  std::string path_;
  bool writes_;
  int number_;
};

// Mapping a small file costs more than copying it, above all when several threads do so.
Bytes ReadSmallFile(const std::string& path);

void RenameFile(const std::string& from, const std::string& to);

}  // namespace tensorctl
