#include "lib/codecs/base64.h"

#include <google/protobuf/stubs/strutil.h>

#include "lib/base/error.h"

namespace tensorctl {

std::string EncodeBase64(std::string_view bytes) {
  std::string text;
  google::protobuf::Base64Escape({bytes.data(), bytes.size()}, &text);
  return text;
}

std::string DecodeBase64(std::string_view text) {
  std::string bytes;
  Require(google::protobuf::Base64Unescape({text.data(), text.size()}, &bytes), "\"{:.40}\" is not base64", text);
  return bytes;
}

}  // namespace tensorctl
