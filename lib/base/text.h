// Text that comes from files and goes to people.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

bool IsUtf8(std::string_view bytes);

// Safe for a terminal or a log: control characters, and bytes that are not UTF-8, become \xNN.
std::string Printable(std::string_view bytes);
// The same with a newline after it.
std::string PrintableLine(std::string_view bytes);

std::string LowerCase(std::string text);  // Of ASCII letters only.

// Whether the path ends in one of these, which are in lower case, whatever its own case is.
bool HasExtension(std::string_view path, std::initializer_list<std::string_view> extensions);

std::string_view WithoutByteOrderMark(std::string_view text);
std::string_view Trimmed(std::string_view text);

// Empty text has no parts.
std::vector<std::string_view> SplitText(std::string_view text, char separator);

// Of a file: without its byte order mark, the space around each line, and any empty lines at its end.
std::vector<std::string> TrimmedLines(std::string_view text);

// "a, b, c and 4 more"
std::string JoinNames(std::span<const std::string> names, size_t most = 12);

// "1 node", "2 nodes"
std::string Counted(int64_t count, std::string_view noun);

// "512 B", "1.5 MB"
std::string ByteSizeText(uint64_t bytes);

// Nothing unless all of the text is one decimal integer.
std::optional<int64_t> ParseInteger(std::string_view text);

}  // namespace tensorctl
