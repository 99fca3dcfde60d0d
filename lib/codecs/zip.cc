#include "lib/codecs/zip.h"

#include <isa-l/crc.h>
#include <zip.h>

#include <algorithm>
#include <tuple>

#include "lib/base/error.h"
#include "lib/base/memory_limit.h"
#include "lib/base/shared_library.h"

namespace tensorctl {
namespace {

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Source SourceOf(std::string_view bytes) {
  Source source(TENSORCTL_FROM(ZIP, zip_source_buffer_create)(bytes.data(), bytes.size(), 0, nullptr),
                TENSORCTL_FROM(ZIP, zip_source_free));
  if (source == nullptr) throw std::bad_alloc();
  return source;
}

Archive OpenArchive(const Source& source, int flags) {
  zip_error_t error;
  TENSORCTL_FROM(ZIP, zip_error_init)(&error);
  Archive archive(TENSORCTL_FROM(ZIP, zip_open_from_source)(source.get(), flags, &error),
                  TENSORCTL_FROM(ZIP, zip_discard));
  if (archive == nullptr) {
    const std::string reason = TENSORCTL_FROM(ZIP, zip_error_strerror)(&error);
    TENSORCTL_FROM(ZIP, zip_error_fini)(&error);
    Fail("it is a truncated or damaged zip archive ({})", reason);
  }
  TENSORCTL_FROM(ZIP, zip_source_keep)(source.get());  // The archive took over one reference.
  return archive;
}

Bytes Extract(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      TENSORCTL_FROM(ZIP, zip_fopen_index)(archive, entry.index, 0), TENSORCTL_FROM(ZIP, zip_fclose));
  if (file == nullptr) Fail("{}", TENSORCTL_FROM(ZIP, zip_strerror)(archive));
  // Asking for one byte more reaches the end of the entry, where its checksum is verified.
  const std::shared_ptr<char[]> buffer(new char[entry.size + 1]);
  uint64_t size = 0;
  for (int64_t count = 1; count > 0 && size <= entry.size; size += count) {
    count = TENSORCTL_FROM(ZIP, zip_fread)(file.get(), &buffer[size], entry.size + 1 - size);
    if (count < 0) Fail("it is damaged ({})", TENSORCTL_FROM(ZIP, zip_file_strerror)(file.get()));
  }
  Require(size == entry.size, "it is damaged: its size is not the {} bytes that the archive states", entry.size);
  return {{buffer.get(), size}, buffer};
}

// Entries can overlap, so it is their sum that has to be believable.
std::vector<zip_stat_t> ListEntries(zip_t* archive, size_t archive_size) {
  constexpr uint64_t kBestDeflateRatio = 1032;
  std::vector<zip_stat_t> entries(TENSORCTL_FROM(ZIP, zip_get_num_entries)(archive, 0));
  uint64_t total = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (TENSORCTL_FROM(ZIP, zip_stat_index)(archive, i, 0, &entries[i]) != 0)
      Fail("{}", TENSORCTL_FROM(ZIP, zip_strerror)(archive));
    Require(entries[i].size <= kBestDeflateRatio * archive_size - total,
            "its entries claim more than the archive can hold: the limit is {} times its size", kBestDeflateRatio);
    total += entries[i].size;
  }
  RequireMemory(total);
  return entries;
}

void RequireWritten(bool succeeded) {
  if (!succeeded) Fail(ErrorKind::kResource, "the zip archive could not be made");
}

std::string ContentOf(const Source& source) {
  zip_stat_t status;
  RequireWritten(TENSORCTL_FROM(ZIP, zip_source_stat)(source.get(), &status) == 0 &&
                 TENSORCTL_FROM(ZIP, zip_source_open)(source.get()) == 0);
  std::string content(status.size, '\0');
  RequireWritten(TENSORCTL_FROM(ZIP, zip_source_read)(source.get(), content.data(), status.size) ==
                 static_cast<int64_t>(status.size));
  TENSORCTL_FROM(ZIP, zip_source_close)(source.get());
  return content;
}

}  // namespace

bool IsZip(std::string_view bytes) { return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6"); }

struct ZipReader::State {
  Bytes file;
  Source source = SourceOf(file.view);
  Archive archive = OpenArchive(source, ZIP_RDONLY);
  std::vector<zip_stat_t> entries = ListEntries(archive.get(), file.view.size());
};

ZipReader::ZipReader(const Bytes& file) : state_(std::make_shared<State>(State{file})) {}

std::vector<std::string> ZipReader::Names() const {
  std::vector<std::string> names(state_->entries.size());
  std::ranges::transform(state_->entries, names.begin(), &zip_stat_t::name);
  return names;
}

Bytes ZipReader::Read(size_t index) const { return Extract(state_->archive.get(), state_->entries[index]); }

std::optional<Bytes> ZipReader::ReadInPlace(std::string_view name) const {
  const auto entry = std::ranges::find(state_->entries, name, &zip_stat_t::name);
  if (entry == state_->entries.end()) return std::nullopt;
  if (entry->comp_method != ZIP_CM_STORE || entry->size == 0) return Read(entry->index);
  // libzip does not say where a member starts, but its source is just past a byte that has been read.
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
      TENSORCTL_FROM(ZIP, zip_fopen_index)(state_->archive.get(), entry->index, 0), TENSORCTL_FROM(ZIP, zip_fclose));
  char first = 0;
  Require(member != nullptr && TENSORCTL_FROM(ZIP, zip_fread)(member.get(), &first, 1) == 1,
          "it is damaged, or encrypted");
  Bytes content = state_->file;
  const auto start = static_cast<uint64_t>(TENSORCTL_FROM(ZIP, zip_source_tell)(state_->source.get()) - 1);
  content.view = content.view.substr(std::min<uint64_t>(start, content.view.size()), entry->size);
  const auto* bytes = reinterpret_cast<const unsigned char*>(content.view.data());
  Require(
      content.view.size() == entry->size && TENSORCTL_FROM(ISAL, crc32_gzip_refl)(0, bytes, entry->size) == entry->crc,
      "it is damaged: its checksum is wrong");
  return content;
}

std::string EncodeZip(std::vector<ZipMember> members) {
  if (members.empty()) return std::string("PK\5\6").append(18, '\0');  // libzip writes no empty archive.
  const Source target = SourceOf({});
  Archive archive = OpenArchive(target, ZIP_TRUNCATE);
  for (size_t i = 0; i < members.size(); ++i) {
    const Source content = SourceOf(members[i].content);
    const int64_t index = TENSORCTL_FROM(ZIP, zip_file_add)(archive.get(), members[i].name.c_str(), content.get(), 0);
    if (index < 0) Fail("{}: {}", members[i].name, TENSORCTL_FROM(ZIP, zip_strerror)(archive.get()));
    TENSORCTL_FROM(ZIP, zip_source_keep)(content.get());
    constexpr uint16_t kFirstDayOf1980 = 1 << 5 | 1;  // A fixed date, so that equal members make equal files.
    RequireWritten(TENSORCTL_FROM(ZIP, zip_set_file_compression)(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
                   TENSORCTL_FROM(ZIP, zip_file_set_dostime)(archive.get(), index, 0, kFirstDayOf1980, 0) == 0);
  }
  RequireWritten(TENSORCTL_FROM(ZIP, zip_close)(archive.get()) == 0);
  std::ignore = archive.release();  // Closing freed it.
  members.clear();
  return ContentOf(target);
}

}  // namespace tensorctl
