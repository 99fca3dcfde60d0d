// Writing JSON.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lib/base/tensor.h"

namespace tensorctl {

// A quoted string. Bytes that are not UTF-8 are spelled \xNN, so use it for names and messages, not for data.
std::string JsonString(std::string_view text);

// The shortest text that reads back the same; "NaN", "Infinity" and "-Infinity" are strings.
std::string JsonNumber(double value);

// [null, 3] for an unknown dimension; null for an unknown rank.
std::string JsonShape(const Shape& shape);

// From items that are JSON already.
std::string JsonList(std::span<const std::string> items);

// Nested lists. A complex number is {"re": 1, "im": 2}, and a string that is not UTF-8 is {"b64": "..."}.
std::string JsonTensor(const Tensor& tensor);

// The same, appended, for one row of a tensor that is aligned and has no halves.
void AppendJsonRow(std::string& json, const Tensor& rows, int64_t row);

// An object, its members in the order of adding.
class JsonObject {
 public:
  JsonObject& Add(std::string_view key, std::string_view json);
  JsonObject& AddString(std::string_view key, std::string_view text) { return Add(key, JsonString(text)); }
  JsonObject& AddNumber(std::string_view key, double value) { return Add(key, JsonNumber(value)); }
  JsonObject& AddBool(std::string_view key, bool value) { return Add(key, value ? "true" : "false"); }

  std::string Text() const { return '{' + members_ + '}'; }

 private:
  std::string members_;
};

}  // namespace tensorctl
