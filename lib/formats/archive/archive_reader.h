// Reads the members of a tar or zip archive in order, through libarchive, which is opened on first use.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lib/codecs/byte_stream.h"
#include "lib/formats/archive/utf8_locale.h"
#include "lib/formats/identify.h"

struct archive;

namespace tensorctl {

struct ArchiveMember {
  enum Kind { kFile, kFolder, kLink, kSpecial };

  std::string name;  // As the archive has it.
  Kind kind;
  int64_t size = 0;
  std::optional<int64_t> offset;  // Of its content, where that lies in the file as it is.
};

// An archive that is damaged, cut short or past the limit on its unpacked size is bad input. For one thread.
class ArchiveReader {
 public:
  ArchiveReader(std::string_view file, ArchiveFormat format);  // The file must outlive it.
  ArchiveReader(const ArchiveReader&) = delete;

  // Nothing at the end.
  std::optional<ArchiveMember> NextMember();
  // More of that member's content, valid until the next call. Empty at its end.
  std::string_view NextBlock();

 private:
  std::string_view NextInput();
  void RequireWithinLimit(uint64_t unpacked) const;
  void RequireTarEnd();
  [[noreturn]] void FailOnDamage() const;

  Utf8Locale locale_;
  std::string_view file_;
  ArchiveFormat format_;
  std::unique_ptr<ByteStream> decompressed_;  // Null unless it is a compressed tar.
  std::exception_ptr input_error_;            // It cannot be thrown through libarchive.
  uint64_t input_size_ = 0;                   // Of the tar, so far.
  uint64_t content_size_ = 0;                 // Of the members, so far.
  std::string block_;
  std::shared_ptr<archive> archive_;
};

}  // namespace tensorctl
