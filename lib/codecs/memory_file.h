// Bytes in memory, behind the read and seek callbacks that C libraries take in place of a file.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <string_view>

namespace tensorctl {

struct MemoryFile {
  std::string_view bytes;
  int64_t position = 0;

  static MemoryFile& At(void* self) { return *static_cast<MemoryFile*>(self); }

  int64_t size() const { return static_cast<int64_t>(bytes.size()); }

  int64_t Read(void* to, int64_t count) {
    if (count <= 0 || position >= size()) return 0;
    count = static_cast<int64_t>(bytes.copy(static_cast<char*>(to), count, position));
    position += count;
    return count;
  }

  int64_t Seek(int64_t offset, int whence) {
    position = std::max<int64_t>(offset + (whence == SEEK_CUR ? position : whence == SEEK_END ? size() : 0), 0);
    return position;
  }
};

}  // namespace tensorctl
