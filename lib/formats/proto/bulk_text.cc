#include "lib/formats/proto/bulk_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "lib/base/text.h"

namespace tensorctl {
namespace {

bool IsOctal(char c) { return (c & ~7) == '0'; }

// Nothing if the literal has anything unusual, which is left for protobuf to judge.
std::optional<std::string> Unescape(std::string_view literal) {
  constexpr std::string_view kEscapes = "nrt\"'\\";
  constexpr std::string_view kEscaped = "\n\r\t\"'\\";
  std::string bytes(literal.size(), '\0');
  char* out = bytes.data();
  for (const char* in = literal.data(), *end = in + literal.size(); in != end;) {
    if (*in != '\\') {
      if (*in == '"' || *in == '\0') return std::nullopt;
      *out++ = *in++;
    } else if (end - in >= 4 && IsOctal(in[1]) && IsOctal(in[2]) && IsOctal(in[3])) {
      *out++ = static_cast<char>((in[1] & 7) << 6 | (in[2] & 7) << 3 | (in[3] & 7));
      in += 4;
    } else {
      const size_t which = end - in >= 2 ? kEscapes.find(in[1]) : std::string_view::npos;
      if (which == std::string_view::npos) return std::nullopt;
      *out++ = kEscaped[which];
      in += 2;
    }
  }
  return std::string(bytes.data(), out);
}

}  // namespace

BulkText TakeOutTensorContents(std::string_view text) {
  constexpr std::string_view kStart = "tensor_content: \"";
  constexpr std::string_view kMarker = "tensorctl bulk ";
  constexpr size_t kShortestTaken = 4096;
  BulkText bulk;
  size_t copied = 0;
  // Neither a string nor a comment goes past the end of a line, so a line that starts so is that field.
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find('\n', begin), text.size());
    const std::string_view line = Trimmed(text.substr(begin, end - begin));
    if (line.size() < kShortestTaken || !line.starts_with(kStart) || !line.ends_with('"')) continue;
    const std::string_view literal = line.substr(kStart.size(), line.size() - kStart.size() - 1);
    const bool ends_its_message = Trimmed(text.substr(end, kShortestTaken)).starts_with('}');  // Else it may go on.
    std::optional<std::string> bytes = ends_its_message ? Unescape(literal) : std::nullopt;
    if (!bytes) continue;
    const std::string marker = fmt::format("{}{}", kMarker, bulk.contents.size());
    const size_t first = literal.data() - text.data();
    bulk.text.append(text.substr(copied, first - copied)).append(marker);
    bulk.contents[marker] = std::move(*bytes);
    copied = first + literal.size();
  }
  if (!bulk.contents.empty()) bulk.text += text.substr(copied);
  return bulk;
}

}  // namespace tensorctl
