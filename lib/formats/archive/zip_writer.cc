#include "lib/formats/archive/zip_writer.h"

#include <archive.h>
#include <archive_entry.h>

#include "lib/base/error.h"
#include "lib/base/shared_library.h"

namespace tensorctl {

ZipWriter::ZipWriter(OutputFile& file)
    : file_(file), archive_(TENSORCTL_FROM(ARCHIVE, archive_write_new)(), TENSORCTL_FROM(ARCHIVE, archive_write_free)) {
  if (archive_ == nullptr) throw std::bad_alloc();
  const auto write = [](archive* /*target*/, void* self, const void* bytes, size_t size) -> la_ssize_t {
    auto& writer = *static_cast<ZipWriter*>(self);
    try {
      writer.file_.Write({static_cast<const char*>(bytes), size});
      return static_cast<la_ssize_t>(size);
    } catch (...) {
      writer.write_error_ = std::current_exception();
      return -1;
    }
  };
  archive* zip = archive_.get();
  Check(TENSORCTL_FROM(ARCHIVE, archive_write_set_format_zip)(zip) == ARCHIVE_OK &&
        TENSORCTL_FROM(ARCHIVE, archive_write_zip_set_compression_store)(zip) == ARCHIVE_OK &&
        TENSORCTL_FROM(ARCHIVE, archive_write_set_bytes_per_block)(zip, 0) == ARCHIVE_OK &&
        TENSORCTL_FROM(ARCHIVE, archive_write_open)(zip, this, nullptr, write, nullptr) == ARCHIVE_OK);
}

void ZipWriter::Check(bool succeeded) const {
  if (write_error_) std::rethrow_exception(write_error_);
  if (!succeeded) Fail(ErrorKind::kResource, "the zip archive could not be made");
}

void ZipWriter::StartMember(const std::string& name, int64_t size) {
  const std::shared_ptr<archive_entry> entry(TENSORCTL_FROM(ARCHIVE, archive_entry_new)(),
                                             TENSORCTL_FROM(ARCHIVE, archive_entry_free));
  TENSORCTL_FROM(ARCHIVE, archive_entry_set_pathname)(entry.get(), name.c_str());
  TENSORCTL_FROM(ARCHIVE, archive_entry_set_mode)(entry.get(), AE_IFREG | 0644);
  TENSORCTL_FROM(ARCHIVE, archive_entry_set_size)(entry.get(), size);
  Check(TENSORCTL_FROM(ARCHIVE, archive_write_header)(archive_.get(), entry.get()) >= ARCHIVE_WARN);
}

void ZipWriter::Write(std::string_view bytes) {
  Check(TENSORCTL_FROM(ARCHIVE, archive_write_data)(archive_.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
}

void ZipWriter::Close() { Check(TENSORCTL_FROM(ARCHIVE, archive_write_close)(archive_.get()) == ARCHIVE_OK); }

}  // namespace tensorctl
