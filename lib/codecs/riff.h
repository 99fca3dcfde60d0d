// The container of WAV and WebP: "RIFF", a size and a form, then chunks. A chunk is a name, a size and a body padded to
// an even length.
#pragma once

#include <string_view>

#include "lib/codecs/little_endian.h"

namespace tensorctl {

inline bool IsRiff(std::string_view bytes, std::string_view form) {
  return bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == form;
}

struct RiffChunk {
  bool is_found = false;
  size_t stated_size = 0;
  std::string_view body;  // Shorter than that if the file is cut short.
};

inline RiffChunk FindRiffChunk(std::string_view bytes, std::string_view name) {
  for (size_t at = 12; at + 8 <= bytes.size();) {
    const size_t size = FieldAt<uint32_t>(bytes, at + 4);
    if (bytes.substr(at, 4) == name) return {true, size, bytes.substr(at + 8, size)};
    at += 8 + size + size % 2;
  }
  return {};
}

}  // namespace tensorctl
