// Character encodings, case and scripts, through ICU.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/function_ref.h"

struct UConverter;

namespace tensorctl {

// For one thread at a time.
class TextDecoder {
 public:
  static constexpr int32_t kMalformed = -1;

  explicit TextDecoder(const std::string& encoding);  // One that ICU does not know is bad input.

  // Calls visit(code point or kMalformed, offset of its first byte).
  void Decode(std::string_view bytes, FunctionRef<void(int32_t, int64_t)> visit);

 private:
  std::unique_ptr<UConverter, void (*)(UConverter*)> converter_;
};

enum class UnicodeEncoding { kUtf8, kUtf16BigEndian, kUtf32BigEndian };

// False for surrogates, noncharacters and numbers outside Unicode.
bool IsCharacter(int32_t code_point);
// Joins pairs of surrogates, and leaves out numbers outside Unicode. A lone surrogate is U+FFFD, except in UTF-16.
std::string EncodeText(std::span<const int32_t> code_points, UnicodeEncoding encoding);

// ICU's UScriptCode, or -1 for a number outside Unicode.
int32_t ScriptOf(int32_t code_point);

bool IsUnicodeSpace(int32_t code_point);        // The property White_Space.
bool IsUnicodePunctuation(int32_t code_point);  // The category P.

// The character at `offset`, which is inside the text, or TextDecoder::kMalformed. Moves `offset` past it.
int32_t NextCodePoint(std::string_view utf8, size_t& offset);

std::string Utf8WithCase(std::string_view text, bool upper);

}  // namespace tensorctl
