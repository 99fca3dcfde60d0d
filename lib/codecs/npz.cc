// An .npz file is a zip archive of .npy files.
#include <zip.h>

#include <memory>
#include <set>

#include "lib/base/memory_limit.h"
#include "lib/base/place.h"
#include "lib/codecs/numpy.h"

namespace tensorctl {
namespace {

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Source SourceOf(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (source == nullptr) throw std::bad_alloc();
  return source;
}

Archive OpenArchive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  if (archive == nullptr) {
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    Fail("it is a truncated or damaged zip archive ({})", reason);
  }
  zip_source_keep(source.get());  // The archive took over one reference.
  return archive;
}

Bytes Extract(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (file == nullptr) Fail("{}", zip_strerror(archive));
  // Asking for one byte more reaches the end of the entry, where its checksum is verified.
  const std::shared_ptr<char[]> buffer(new char[entry.size + 1]);
  uint64_t size = 0;
  for (int64_t count = 1; count > 0 && size <= entry.size; size += count) {
    count = zip_fread(file.get(), &buffer[size], entry.size + 1 - size);
    if (count < 0) Fail("it is damaged ({})", zip_file_strerror(file.get()));
  }
  Require(size == entry.size, "it is damaged: its size is not the {} bytes that the archive states", entry.size);
  return {{buffer.get(), size}, buffer};
}

// Entries can overlap, so it is their sum that has to be believable.
std::vector<zip_stat_t> ListEntries(zip_t* archive, size_t archive_size) {
  constexpr uint64_t kBestDeflateRatio = 1032;
  std::vector<zip_stat_t> entries(zip_get_num_entries(archive, 0));
  uint64_t total = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (zip_stat_index(archive, i, 0, &entries[i]) != 0) Fail("{}", zip_strerror(archive));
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
  RequireWritten(zip_source_stat(source.get(), &status) == 0 && zip_source_open(source.get()) == 0);
  std::string content(status.size, '\0');
  RequireWritten(zip_source_read(source.get(), content.data(), status.size) == static_cast<int64_t>(status.size));
  zip_source_close(source.get());
  return content;
}

}  // namespace

bool IsZip(std::string_view bytes) { return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6"); }

std::vector<NamedTensor> DecodeNpz(const Bytes& file) {
  const Source source = SourceOf(file.view);
  const Archive archive = OpenArchive(source, ZIP_RDONLY);
  std::vector<NamedTensor> tensors;
  std::set<std::string_view> names;
  for (const zip_stat_t& entry : ListEntries(archive.get(), file.view.size())) {
    std::string_view name = entry.name;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    Require(names.insert(name).second, "it has two entries named {}", name);
    tensors.push_back({std::string(name), At(name, [&] { return DecodeNpy(Extract(archive.get(), entry)); })});
  }
  return tensors;
}

std::string EncodeNpz(std::span<const NamedTensor> tensors) {
  if (tensors.empty()) return std::string("PK\5\6").append(18, '\0');  // libzip writes no empty archive.
  std::vector<std::string> contents;
  for (const NamedTensor& named : tensors) contents.push_back(At(named.name, [&] { return EncodeNpy(named.tensor); }));

  const Source target = SourceOf({});
  Archive archive = OpenArchive(target, ZIP_TRUNCATE);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Source content = SourceOf(contents[i]);
    const int64_t index = zip_file_add(archive.get(), (tensors[i].name + ".npy").c_str(), content.get(), 0);
    if (index < 0) Fail("{}: {}", tensors[i].name, zip_strerror(archive.get()));
    zip_source_keep(content.get());
    constexpr uint16_t kFirstDayOf1980 = 1 << 5 | 1;  // A fixed date, so that equal tensors make equal files.
    RequireWritten(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
                   zip_file_set_dostime(archive.get(), index, 0, kFirstDayOf1980, 0) == 0);
  }
  RequireWritten(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // Closing freed it.
  contents.clear();
  return ContentOf(target);
}

}  // namespace tensorctl
