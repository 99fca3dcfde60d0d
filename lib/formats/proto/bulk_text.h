// Nearly all of a large text graph is tensor_content, which protobuf's tokenizer walks twice and copies twice.
// These literals are decoded here in one pass, and the parser sees a short marker in the place of each.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tensorctl {

struct BulkText {
  std::string text;                             // With the same lines. Empty if nothing was taken out.
  std::map<std::string, std::string> contents;  // By marker.
};

// Takes only long literals that are written as protobuf's printers write them, alone on their line.
BulkText TakeOutTensorContents(std::string_view text);

}  // namespace tensorctl
