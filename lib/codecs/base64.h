// Base64 with the standard alphabet and padding.
#pragma once

#include <string>
#include <string_view>

namespace tensorctl {

std::string EncodeBase64(std::string_view bytes);
// Skips white space, and does without the padding.
std::string DecodeBase64(std::string_view text);

}  // namespace tensorctl
