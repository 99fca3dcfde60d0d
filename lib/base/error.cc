#include "lib/base/error.h"

namespace tensorctl {

void Error::AddPlace(std::string_view place) { message_ = fmt::format("{}: {}", place, message_); }

void ThrowFormatted(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  // what() would end at a NUL that came from a file.
  std::string message;
  for (const char c : fmt::vformat(format, args)) message += c == '\0' ? "\\x00" : std::string_view(&c, 1);
  throw Error(kind, std::move(message));
}

}  // namespace tensorctl
