#include "lib/codecs/unicode.h"

#include <unicode/ucasemap.h>
#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>
#include <unicode/uscript.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <limits>

#include "lib/base/error.h"

namespace tensorctl {
namespace {

bool Failed(UErrorCode status) { return U_FAILURE(status) != 0; }

// Has ICU go on past bad bytes, and sets the bool behind `flag` to say so.
void NoteMalformed(const void* flag, UConverterToUnicodeArgs* arguments, const char* /*bytes*/, int32_t /*length*/,
                   UConverterCallbackReason reason, UErrorCode* status) {
  if (reason > UCNV_IRREGULAR) return;
  *static_cast<bool*>(const_cast<void*>(flag)) = true;
  *status = U_ZERO_ERROR;
  ucnv_cbToUWriteSub(arguments, 0, status);
}

void AppendBigEndian(std::string& bytes, uint32_t value, int size) {
  for (int i = size - 1; i >= 0; --i) bytes += static_cast<char>(value >> 8 * i);
}

void AppendCodePoint(std::string& bytes, int32_t code_point, UnicodeEncoding encoding) {
  if (encoding == UnicodeEncoding::kUtf8) {
    uint8_t units[U8_MAX_LENGTH];
    int length = 0;
    U8_APPEND_UNSAFE(units, length, code_point);
    bytes.append(units, units + length);
  } else if (encoding == UnicodeEncoding::kUtf32BigEndian) {
    AppendBigEndian(bytes, code_point, 4);
  } else if (U_IS_BMP(code_point)) {
    AppendBigEndian(bytes, code_point, 2);
  } else {
    AppendBigEndian(bytes, U16_LEAD(code_point), 2);
    AppendBigEndian(bytes, U16_TRAIL(code_point), 2);
  }
}

}  // namespace

TextDecoder::TextDecoder(const std::string& encoding) : converter_(nullptr, ucnv_close) {
  UErrorCode status = U_ZERO_ERROR;
  converter_.reset(ucnv_open(encoding.c_str(), &status));
  Require(!Failed(status), "\"{}\" is not a known encoding", encoding);
}

void TextDecoder::Decode(std::string_view bytes, FunctionRef<void(int32_t, int64_t)> visit) {
  UErrorCode status = U_ZERO_ERROR;
  bool malformed = false;
  ucnv_setToUCallBack(converter_.get(), NoteMalformed, &malformed, nullptr, nullptr, &status);
  ucnv_resetToUnicode(converter_.get());
  const char* end = bytes.data() + bytes.size();
  for (const char* next = bytes.data(); next < end;) {
    const int64_t offset = next - bytes.data();
    malformed = false;
    const UChar32 code_point = ucnv_getNextUChar(converter_.get(), &next, end, &status);
    if (status == U_INDEX_OUTOFBOUNDS_ERROR) return;  // Only a byte-order mark or an escape was left.
    visit(malformed || Failed(status) ? kMalformed : code_point, offset);
    if (Failed(status)) return;
  }
}

bool IsCharacter(int32_t code_point) { return U_IS_UNICODE_CHAR(code_point); }

std::string EncodeText(std::span<const int32_t> code_points, UnicodeEncoding encoding) {
  std::string bytes;
  for (size_t i = 0; i < code_points.size(); ++i) {
    int32_t code_point = code_points[i];
    if (U16_IS_LEAD(code_point) && i + 1 < code_points.size() && U16_IS_TRAIL(code_points[i + 1])) {
      code_point = U16_GET_SUPPLEMENTARY(code_point, code_points[++i]);
    }
    if (U_IS_SURROGATE(code_point) && encoding != UnicodeEncoding::kUtf16BigEndian) code_point = 0xfffd;
    if (code_point >= 0 && code_point <= 0x10ffff) AppendCodePoint(bytes, code_point, encoding);
  }
  return bytes;
}

int32_t ScriptOf(int32_t code_point) {
  UErrorCode status = U_ZERO_ERROR;
  const UScriptCode script = uscript_getScript(code_point, &status);
  return Failed(status) ? -1 : script;
}

bool IsUnicodeSpace(int32_t code_point) { return u_isUWhiteSpace(code_point) != 0; }

bool IsUnicodePunctuation(int32_t code_point) { return u_ispunct(code_point) != 0; }

int32_t NextCodePoint(std::string_view utf8, size_t& offset) {
  const std::string_view bytes = utf8.substr(offset, U8_MAX_LENGTH);
  int32_t length = 0;
  UChar32 code_point = 0;
  U8_NEXT(bytes.data(), length, static_cast<int32_t>(bytes.size()), code_point);
  offset += length;
  return code_point < 0 ? TextDecoder::kMalformed : code_point;
}

std::string Utf8WithCase(std::string_view text, bool upper) {
  constexpr int32_t kMostGrowth = 3;
  Require(text.size() < std::numeric_limits<int32_t>::max() / kMostGrowth, "a string of {} bytes is too long",
          text.size());
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<UCaseMap, void (*)(UCaseMap*)> map(ucasemap_open("", 0, &status), ucasemap_close);
  std::string result(text.size() * kMostGrowth, '\0');
  const int32_t length = (upper ? ucasemap_utf8ToUpper : ucasemap_utf8ToLower)(
      map.get(), result.data(), static_cast<int32_t>(result.size()), text.data(), static_cast<int32_t>(text.size()),
      &status);
  Require(!Failed(status), "cannot change the case of a string: {}", u_errorName(status));
  return result.substr(0, length);
}

}  // namespace tensorctl
