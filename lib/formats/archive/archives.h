// The archives that one model's paths lead into. Each is unpacked once, and its files last as long as this object.
#pragma once

#include <map>
#include <string>

#include "lib/base/input_file.h"
#include "lib/formats/archive/unpacked_archive.h"

namespace tensorctl {

// Errors name the archive.
class Archives {
 public:
  // For ARCHIVE, where its model or checkpoint now is; for ARCHIVE/MEMBER, that member; and any other path as it is.
  std::string Resolve(const std::string& path);
  // The same, for an archive that has been read already.
  std::string Open(const std::string& path, const Bytes& file);

  bool empty() const { return unpacked_.empty(); }

 private:
  const std::string& FolderOf(const std::string& path, const Bytes& file);

  std::map<std::string, UnpackedArchive> unpacked_;
};

}  // namespace tensorctl
