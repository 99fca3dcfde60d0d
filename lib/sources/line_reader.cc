#include "lib/sources/line_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "lib/base/memory_limit.h"
#include "lib/base/text.h"
#include "lib/base/warnings.h"
#include "lib/codecs/text_file.h"

namespace tensorctl {

LineReader::LineReader(std::unique_ptr<ByteStream> file, std::string path)
    : text_(AsUtf8(std::move(file))), path_(std::move(path)) {}

bool LineReader::ReadMore() {
  const std::string_view block = text_->Next();
  buffer_.erase(0, std::exchange(start_, 0));
  RequireMemory(buffer_.size() + block.size());
  buffer_ += block;
  return !block.empty();
}

std::optional<std::string_view> LineReader::Cut() {
  size_t end = 0;
  for (size_t searched = 0;;) {
    end = may_end_in_cr_ ? unread().find_first_of("\r\n", searched) : unread().find('\n', searched);
    searched = unread().size();
    if (end != std::string_view::npos || !ReadMore()) break;
  }
  if (unread().empty()) return std::nullopt;
  end = std::min(end, unread().size());
  const auto is_at = [&](size_t place, char letter) {
    return (place < unread().size() || ReadMore()) && unread()[place] == letter;
  };
  // Python's csv module writes CR CR LF on Windows.
  size_t next = std::min(end + 1, unread().size());
  if (end < unread().size() && unread()[end] == '\r')
    next += is_at(next, '\n') ? 1 : is_at(next, '\r') && is_at(next + 1, '\n') ? 2 : 0;
  if (line_number_ == 0) may_end_in_cr_ = unread()[next - 1] == '\r';
  std::string_view line = unread().substr(0, end);
  while (line.ends_with('\r')) line.remove_suffix(1);
  start_ += next;
  return line;
}

std::optional<std::string_view> LineReader::Next() {
  if (!put_back_.empty()) {
    repeated_ = std::move(put_back_.front());
    put_back_.pop_front();
    ++line_number_;
    return repeated_;
  }
  const std::optional<std::string_view> line = Cut();
  if (!line) return std::nullopt;
  ++line_number_;
  // UTF-16 with no mark is often valid UTF-8, but has a NUL in its first character.
  const bool is_wide = line_number_ == 1 && line->substr(0, 2).find('\0') != std::string_view::npos;
  if (!has_warned_ && (is_wide || !IsUtf8(*line))) {
    WarnOfLegacyEncoding(fmt::format("{}: line {}", path_, line_number_));
    has_warned_ = true;
  }
  return line;
}

void LineReader::PutBack(std::vector<std::string> lines) {
  line_number_ -= std::ssize(lines);
  put_back_.insert(put_back_.begin(), std::make_move_iterator(lines.begin()), std::make_move_iterator(lines.end()));
}

void LineReader::WarnOfBlankLine(int64_t number) const {
  WarnOnce(fmt::format("{}: line {} is blank and is no row, though the sources pair by position", path_, number),
           "blank " + path_);
}

bool LineReader::HasFilledLine() const {
  return !put_back_.empty() || unread().find('\n', unread().find_first_not_of(" \t\r\n")) != std::string_view::npos;
}

}  // namespace tensorctl
