// The options of a custom op, where they are a FlexBuffer.
#pragma once

#include <flatbuffers/flexbuffers.h>

#include <string_view>
#include <vector>

#include "lib/base/error.h"

namespace tensorctl::tflite {

// Holds a verified copy, which is aligned.
class FlexOptions {
 public:
  explicit FlexOptions(std::string_view bytes) : bytes_(bytes.begin(), bytes.end()) {
    std::vector<uint8_t> seen;  // With it, values that are used over and over are checked once.
    Require(!bytes_.empty() && flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size(), &seen),
            "its options are damaged");
  }

  flexbuffers::Reference root() const { return flexbuffers::GetRoot(bytes_); }
  // Null if the options are not a map that has it.
  flexbuffers::Reference operator[](const char* key) const { return root().AsMap()[key]; }

 private:
  std::vector<uint8_t> bytes_;
};

}  // namespace tensorctl::tflite
