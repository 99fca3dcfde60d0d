// The one exception type, and the calls that throw it. Messages are formatted out of line, so a
// check costs a compare and a call.
#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

enum class ErrorKind {
  kUsage,        // A malformed command line.
  kBadInput,     // A model, tensor or name that is unreadable or invalid, or values that an op rejects.
  kUnsupported,  // Valid, but not implemented here.
  kResource,     // Memory, disk or a device ran out or failed.
  kInternal,     // Our own bug. No file should lead to one.
};

class Error : public std::exception {
 public:
  // The message is one line, and each detail an indented line after it. A newline inside them is escaped.
  Error(ErrorKind kind, std::string_view message, const std::vector<std::string>& details = {});

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }

  // Makes the message "place: message". For the layer that knows the file or node, before it rethrows.
  void AddPlace(std::string_view place);

 private:
  ErrorKind kind_;
  std::string message_;
};

[[noreturn]] void ThrowFormatted(ErrorKind kind, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void Fail(ErrorKind kind, fmt::format_string<const Args&...> format, const Args&... args) {
  ThrowFormatted(kind, format, fmt::make_format_args(args...));
}

// Refuses bad input.
template <class... Args>
[[noreturn]] void Fail(fmt::format_string<const Args&...> format, const Args&... args) {
  ThrowFormatted(ErrorKind::kBadInput, format, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void FailUnsupported(fmt::format_string<const Args&...> format, const Args&... args) {
  ThrowFormatted(ErrorKind::kUnsupported, format, fmt::make_format_args(args...));
}

// Refuses bad input unless `condition` holds. The arguments are evaluated either way.
template <class... Args>
void Require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) [[unlikely]] {
    ThrowFormatted(ErrorKind::kBadInput, format, fmt::make_format_args(args...));
  }
}

// Base of the fmt::formatter of a type that has a ToString function.
struct ToStringFormatter {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }

  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    // Not fmt::format_to: Clang does not find its out-of-line part in an fmt 9 that GCC built.
    auto out = context.out();
    for (const char c : ToString(value)) *out++ = c;
    return out;
  }
};

}  // namespace tensorctl
