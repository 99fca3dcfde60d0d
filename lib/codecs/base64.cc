#include "lib/codecs/base64.h"

// Protobuf has these routines itself until version 22, and from then on links Abseil's.
#include <google/protobuf/stubs/common.h>
#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/strutil.h>
namespace library = google::protobuf;
#else
#include <absl/strings/escaping.h>
namespace library = absl;
#endif

#include "lib/base/error.h"

namespace tensorctl {
namespace {

void RequireShortEnough(std::string_view text) {
  constexpr size_t kLongest = size_t{1} << 30;  // Protobuf counts in an int.
  Require(text.size() <= kLongest, "a string of {} bytes is too long for base64; the limit is 1 GiB", text.size());
}

}  // namespace

std::string EncodeBase64(std::string_view bytes) {
  RequireShortEnough(bytes);
  std::string text;
  library::Base64Escape({bytes.data(), bytes.size()}, &text);
  return text;
}

std::string DecodeBase64(std::string_view text) {
  RequireShortEnough(text);
  std::string bytes;
  Require(library::Base64Unescape({text.data(), text.size()}, &bytes), "\"{:.40}\" is not base64", text);
  return bytes;
}

}  // namespace tensorctl
