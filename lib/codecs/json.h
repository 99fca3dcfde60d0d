// Parsed JSON, for the few source files that walk a document. Others use json_text.h and tensor_file.h.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "lib/base/tensor.h"

namespace tensorctl {

using Json = nlohmann::json;

// Skips a byte-order mark. Malformed text, a repeated key and very deep nesting are bad input.
Json ParseJson(std::string_view text);

// How a number under a key of the outermost object is spelt, if it has a point or an exponent, or is too long for an
// integer. Otherwise empty.
std::string SpellingOfNumber(std::string_view text, std::string_view key);

// JSON is UTF-8, so each other byte is spelt as two noncharacters, which TensorFromJson makes that byte again.
std::string WithBytesSpelt(std::string_view text);

// Null if it is missing, or this is no object.
const Json& MemberOf(const Json& object, std::string_view key);

// What is wrong with a document that is not as its reader expects, without the library's code for it.
inline std::string_view JsonErrorText(const Json::exception& error) {
  const std::string_view message = error.what();
  return message.substr(message.find("] ") + 2);
}

// Whether it is {"b64": "..."}.
bool IsJsonBytes(const Json& value);

// Nested lists of numbers, booleans or strings. With an unknown dtype it is int64, float64, bool or string,
// as the values are; with a known one, a value that does not fit is bad input.
Tensor TensorFromJson(const Json& value, DType dtype);

}  // namespace tensorctl
