#include "lib/base/error.h"

namespace tensorctl {
namespace {

// what() would end at a NUL that came from a file, and a newline from there would start a line of a log.
std::string OnOneLine(std::string_view text) {
  std::string line;
  for (const char c : text) line += c == '\0' ? "\\x00" : c == '\n' ? "\\x0a" : std::string_view(&c, 1);
  return line;
}

}  // namespace

Error::Error(ErrorKind kind, std::string_view message, const std::vector<std::string>& details)
    : kind_(kind), message_(OnOneLine(message)) {
  for (const std::string& detail : details) message_ += "\n  " + OnOneLine(detail);
}

void Error::AddPlace(std::string_view place) { message_ = fmt::format("{}: {}", OnOneLine(place), message_); }

void ThrowFormatted(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

}  // namespace tensorctl
