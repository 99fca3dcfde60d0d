#include "lib/base/error.h"

namespace tensorctl {

void Error::AddPlace(std::string_view place) { message_ = fmt::format("{}: {}", place, message_); }

void ThrowFormatted(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

}  // namespace tensorctl
