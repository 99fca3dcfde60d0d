// An archive's files, in a private folder under $TMPDIR that goes with this object or with RemoveTemporaryPaths().
// Messages that are printed show the folder as the archive's name.
#pragma once

#include <deque>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/output_file.h"
#include "lib/formats/archive/archive_reader.h"

namespace tensorctl {

class UnpackedArchive {
 public:
  UnpackedArchive() = default;
  UnpackedArchive(const UnpackedArchive&) = delete;
  ~UnpackedArchive();

  // Call it once. A member that is no plain file or folder, or that leads out of the folder, is bad input.
  void Unpack(const std::string& name, std::string_view file, ArchiveFormat format);

  const std::string& folder() const { return folders_.front().path(); }

 private:
  void MakeRoot();
  std::string MakeSubfolders(std::span<const std::string_view> parts);
  void Add(const ArchiveMember& member, ArchiveReader& reader);
  void CountEntry();

  std::deque<TemporaryPath> folders_;  // Each after its parent.
  std::set<std::string_view> folder_paths_;
  std::deque<OutputFile> files_;  // Never committed, so they stay temporary.
  int entry_count_ = 0;
  uint64_t unpacked_size_ = 0;
};

}  // namespace tensorctl
