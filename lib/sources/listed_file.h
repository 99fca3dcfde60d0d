// A file of a source, on the disk or in an archive. Reading one that has changed since it was listed is bad input, so
// that a job never mixes old and new.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/base/descriptor.h"
#include "lib/base/file_stamp.h"
#include "lib/codecs/byte_stream.h"

namespace tensorctl {

// A plain tar file, or the temporary file that another archive's members were copied to.
struct MemberStore {
  std::shared_ptr<Descriptor> file;
  std::optional<FileStamp> stamp;  // Of a file that others can write to.
};

struct ListedFile {
  std::string name;
  FileStamp stamp;  // All zero for a pipe or a missing file. Of a member, only the size.
  std::shared_ptr<const MemberStore> store;
  int64_t offset = 0;  // In the store. -1 for a link.

  bool is_regular() const { return store != nullptr || stamp != FileStamp(); }
};

struct FileList {
  std::string folder;  // Empty, or ending in a slash. The names are relative to it.
  std::vector<ListedFile> files;

  std::string PathOf(const ListedFile& file) const { return folder + file.name; }
};

ListedFile ListFile(const std::string& folder, std::string name);

class FileStream : public ByteStream {
 public:
  FileStream(const std::string& path, const ListedFile& file);

  double progress() const { return size_ > 0 ? static_cast<double>(position_) / static_cast<double>(size_) : 0; }
  Bytes ReadWhole();  // In place of any other reading.
  // The file itself. Null for a pipe or a member.
  const std::shared_ptr<Descriptor>& whole_file() const { return whole_file_; }
  void RequireUnchanged() const;
  bool HasBytesReady() const;

 private:
  std::string_view ReadBlock() override;
  void Read(int64_t most);

  MemberStore store_;
  std::shared_ptr<Descriptor> whole_file_;
  int64_t offset_;
  int64_t size_;  // -1 for a pipe.
  int64_t position_ = 0;
  std::string block_;
};

}  // namespace tensorctl
