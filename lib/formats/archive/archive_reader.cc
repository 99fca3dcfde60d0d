#include "lib/formats/archive/archive_reader.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/shared_library.h"
#include "lib/base/text.h"
#include "lib/codecs/compression.h"

namespace tensorctl {
namespace {

ArchiveMember::Kind KindOfEntry(archive_entry* entry) {
  const auto type = TENSORCTL_FROM(ARCHIVE, archive_entry_filetype)(entry);
  if (type == AE_IFLNK || TENSORCTL_FROM(ARCHIVE, archive_entry_hardlink)(entry) != nullptr)
    return ArchiveMember::kLink;
  if (type == AE_IFDIR) return ArchiveMember::kFolder;
  return type == AE_IFREG ? ArchiveMember::kFile : ArchiveMember::kSpecial;
}

}  // namespace

ArchiveReader::ArchiveReader(std::string_view file, ArchiveFormat format)
    : file_(file),
      format_(format),
      block_(1 << 20, '\0'),
      archive_(TENSORCTL_FROM(ARCHIVE, archive_read_new)(), TENSORCTL_FROM(ARCHIVE, archive_read_free)) {
  if (archive_ == nullptr) throw std::bad_alloc();
  if (format == ArchiveFormat::kZip) {
    // The streaming reader would take an archive that has lost its last members.
    TENSORCTL_FROM(ARCHIVE, archive_read_support_format_zip_seekable)(archive_.get());
    const int status = TENSORCTL_FROM(ARCHIVE, archive_read_open_memory)(archive_.get(), file.data(), file.size());
    Require(status == ARCHIVE_OK, "the zip archive is truncated: its list of members is missing; download it again");
    return;
  }
  if (format == ArchiveFormat::kCompressedTar) {
    std::unique_ptr<ByteStream> stream = StreamOf({file});
    const Compression compression = CompressionOf(*stream);
    decompressed_ = Decompressed(std::move(stream), compression);
  }
  const auto read = [](archive* /*source*/, void* self, const void** data) -> la_ssize_t {
    auto& reader = *static_cast<ArchiveReader*>(self);
    try {
      const std::string_view input = reader.NextInput();
      *data = input.data();
      return std::ssize(input);
    } catch (...) {
      reader.input_error_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  };
  TENSORCTL_FROM(ARCHIVE, archive_read_support_format_tar)(archive_.get());
  if (TENSORCTL_FROM(ARCHIVE, archive_read_open)(archive_.get(), this, nullptr, read, nullptr) == ARCHIVE_OK) return;
  if (input_error_ || !decompressed_) FailOnDamage();
  while (!NextInput().empty()) continue;  // Damage would be the better explanation.
  Fail("it is compressed, but is not a tar archive; decompress it, and name the result");
}

std::string_view ArchiveReader::NextInput() {
  const std::string_view input = decompressed_ ? decompressed_->Next() : file_.substr(input_size_);
  input_size_ += input.size();
  return input;
}

void ArchiveReader::RequireWithinLimit(uint64_t unpacked) const {
  constexpr uint64_t kMostGrowth = 1032;  // What deflate can give. Sparse members and other methods can give more.
  Require(unpacked / kMostGrowth <= file_.size(), "unpacked, it takes {} or more, and the limit is {} times its size",
          ByteSizeText(unpacked), kMostGrowth);
}

// libarchive takes the end of the input, between two members, for the end of the archive.
void ArchiveReader::RequireTarEnd() {
  constexpr size_t kRecordSize = 512;
  while (!NextInput().empty()) continue;  // The checksum comes last.
  const std::string_view last = file_.substr(file_.size() - std::min(file_.size(), kRecordSize));
  Require(decompressed_ || last.find_first_not_of('\0') == std::string_view::npos,
          "the tar archive is truncated: its end marker is missing; download it again");
}

void ArchiveReader::FailOnDamage() const {
  if (input_error_) std::rethrow_exception(input_error_);
  const char* cause = TENSORCTL_FROM(ARCHIVE, archive_error_string)(archive_.get());
  Fail("the archive is truncated, damaged or of a kind that cannot be read ({})",
       cause != nullptr ? Trimmed(cause) : "libarchive gives no cause");
}

std::optional<ArchiveMember> ArchiveReader::NextMember() {
  archive_entry* entry = nullptr;
  const int status = TENSORCTL_FROM(ARCHIVE, archive_read_next_header)(archive_.get(), &entry);
  if (input_error_) FailOnDamage();
  if (status == ARCHIVE_EOF) {
    if (format_ != ArchiveFormat::kZip) RequireTarEnd();
    return std::nullopt;
  }
  // Warnings are about names, owners and attributes.
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) FailOnDamage();
  const char* name = TENSORCTL_FROM(ARCHIVE, archive_entry_pathname)(entry);
  if (name == nullptr) FailOnDamage();
  const int64_t size = std::max<int64_t>(TENSORCTL_FROM(ARCHIVE, archive_entry_size)(entry), 0);
  RequireWithinLimit(content_size_ + size);
  ArchiveMember member{name, KindOfEntry(entry), size};
  if (format_ == ArchiveFormat::kTar && TENSORCTL_FROM(ARCHIVE, archive_entry_sparse_count)(entry) == 0)
    member.offset = TENSORCTL_FROM(ARCHIVE, archive_filter_bytes)(archive_.get(), 0);
  return member;
}

std::string_view ArchiveReader::NextBlock() {
  const la_ssize_t size = TENSORCTL_FROM(ARCHIVE, archive_read_data)(archive_.get(), block_.data(), block_.size());
  if (size < 0) FailOnDamage();
  content_size_ += size;
  RequireWithinLimit(content_size_);
  return {block_.data(), static_cast<size_t>(size)};
}

}  // namespace tensorctl
