#include "lib/codecs/base64.h"

#include <array>
#include <cstdint>

#include "lib/base/error.h"

namespace tensorctl {
namespace {

constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
enum NoDigit : int8_t { kInvalid = -1, kSpace = -2, kPadding = -3 };

constexpr std::array<int8_t, 256> kValues = [] {
  std::array<int8_t, 256> values{};
  values.fill(kInvalid);
  for (size_t i = 0; i < kDigits.size(); ++i) values[kDigits[i]] = static_cast<int8_t>(i);
  for (char space : std::string_view(" \t\r\n")) values[space] = kSpace;
  values['='] = kPadding;
  return values;
}();

}  // namespace

std::string EncodeBase64(std::string_view bytes) {
  std::string text;
  uint32_t bits = 0;
  int count = 0;  // Of the bits that are still to be written.
  for (const unsigned char byte : bytes) {
    bits = bits << 8 | byte;
    for (count += 8; count >= 6; count -= 6) text += kDigits[bits >> (count - 6) & 63];
  }
  if (count > 0) text += kDigits[bits << (6 - count) & 63];
  return text.append(-text.size() % 4, '=');
}

std::string DecodeBase64(std::string_view text) {
  std::string bytes;
  uint32_t bits = 0;
  size_t digits = 0;
  size_t padding = 0;
  for (const unsigned char character : text) {
    const int8_t value = kValues[character];
    Require(value != kInvalid && (value < 0 || padding == 0), "\"{:.40}\" is not base64", text);
    padding += value == kPadding ? 1 : 0;
    if (value < 0) continue;
    bits = bits << 6 | value;
    if (digits++ % 4 != 0) bytes += static_cast<char>(bits >> (-digits % 4 * 2));
  }
  Require(digits % 4 != 1 && (padding == 0 || padding == -digits % 4), "\"{:.40}\" is not base64", text);
  return bytes;
}

}  // namespace tensorctl
