// Writes a zip archive piece by piece and without compression, through libarchive. For one thread.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "lib/base/output_file.h"
#include "lib/formats/archive/utf8_locale.h"

struct archive;

namespace tensorctl {

class ZipWriter {
 public:
  explicit ZipWriter(OutputFile& file);
  ZipWriter(const ZipWriter&) = delete;

  void StartMember(const std::string& name, int64_t size);
  void Write(std::string_view bytes);
  void Close();

 private:
  void Check(bool succeeded) const;

  Utf8Locale locale_;
  OutputFile& file_;
  std::exception_ptr write_error_;  // It cannot be thrown through libarchive.
  std::shared_ptr<archive> archive_;
};

}  // namespace tensorctl
