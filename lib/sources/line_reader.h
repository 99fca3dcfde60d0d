// The lines of a text file, as UTF-8 and without their endings. A CR alone ends a line too, unless the first line ends
// in LF.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/codecs/byte_stream.h"

namespace tensorctl {

class LineReader {
 public:
  LineReader(std::unique_ptr<ByteStream> file, std::string path);  // The path is for warnings.

  // Valid until the next call.
  std::optional<std::string_view> Next();
  // The last lines that were read, in their order, are to come again.
  void PutBack(std::vector<std::string> lines);

  int64_t line_number() const { return line_number_; }  // Of the last one, from 1.
  const std::string& path() const { return path_; }
  // Whether a whole line has arrived, so that Next() will not wait. One of spaces alone does not count.
  bool HasFilledLine() const;

  // For a source that pairs with another by position.
  void WarnOfBlankLine(int64_t number) const;

 private:
  std::string_view unread() const { return std::string_view(buffer_).substr(start_); }
  bool ReadMore();
  std::optional<std::string_view> Cut();

  std::unique_ptr<ByteStream> text_;
  std::string path_;
  std::string buffer_;
  size_t start_ = 0;
  std::deque<std::string> put_back_;
  std::string repeated_;
  int64_t line_number_ = 0;
  bool may_end_in_cr_ = true;
  bool has_warned_ = false;
};

}  // namespace tensorctl
