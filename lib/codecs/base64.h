// Base64 with the standard alphabet and padding.
#pragma once

#include <string>
#include <string_view>

namespace tensorctl {

std::string EncodeBase64(std::string_view bytes);
std::string DecodeBase64(std::string_view text);

}  // namespace tensorctl
