#include "lib/codecs/json_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "lib/base/cast.h"
#include "lib/base/dispatch.h"
#include "lib/base/function_ref.h"
#include "lib/base/memory_limit.h"
#include "lib/base/text.h"
#include "lib/codecs/base64.h"

namespace tensorctl {
namespace {

void AppendQuoted(std::string& json, std::string_view text) {
  json += '"';
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"' || c == '\\') {
      json.append(1, '\\') += c;
    } else if (c == '\n') {
      json += "\\n";
    } else if (static_cast<uint8_t>(c) < 0x20 || c == 0x7f) {
      json += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else if (c == '\xc2' && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80) {
      json += fmt::format("\\u{:04x}", text[++i] & 0xff);  // Terminals obey these controls too.
    } else {
      json += c;
    }
  }
  json += '"';
}

template <class T>
void AppendNumber(std::string& json, T value) {
  if (std::isnan(value)) {
    json += "\"NaN\"";
  } else if (std::isinf(value)) {
    json += value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  } else {
    char digits[32];
    json.append(digits, std::to_chars(digits, digits + sizeof(digits), value).ptr);
  }
}

template <class T>
void AppendElement(std::string& json, const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    if (IsUtf8(value)) return AppendQuoted(json, value);
    json += "{\"b64\": \"" + EncodeBase64(value) + "\"}";
  } else if constexpr (std::is_same_v<T, bool>) {
    json += value ? "true" : "false";
  } else if constexpr (kIsComplex<T>) {
    AppendElement(json += "{\"re\": ", value.real());
    AppendElement(json += ", \"im\": ", value.imag());
    json += '}';
  } else {
    const size_t start = json.size();
    AppendNumber(json, value);
    // So that a reader takes it for a float, and keeps the sign of -0.
    if (std::is_floating_point_v<T> && json.find_first_of(".e\"", start) == std::string::npos) json += ".0";
  }
}

void AppendLists(std::string& json, std::span<const int64_t> dims, FunctionRef<void()> append_next) {
  if (dims.empty()) return append_next();
  json += '[';
  for (int64_t i = 0; i < dims[0]; ++i) {
    if (i > 0) json += ", ";
    AppendLists(json, dims.subspan(1), append_next);
  }
  json += ']';
}

void AppendElements(std::string& json, const Tensor& tensor, int64_t first, std::span<const int64_t> dims) {
  if (kHandles.contains(tensor.dtype()))
    FailUnsupported("a {} tensor has no values that can be written", tensor.dtype());
  // An empty tensor is all brackets, and may have any number of them.
  int64_t brackets = 3;
  for (size_t i = 0; i < dims.size() && dims[i] != 0; ++i) brackets = MultiplyDims(brackets, dims[i]);
  RequireMemory(brackets);
  Dispatch<kNumbers | kBools | kStrings>(StorageType(tensor.dtype()), [&]<class T>() {
    const T* next = tensor.data<T>() + first;
    AppendLists(json, dims, [&] { AppendElement(json, *next++); });
  });
}

}  // namespace

std::string JsonString(std::string_view text) {
  std::string json;
  AppendQuoted(json, IsUtf8(text) ? text : std::string_view(Printable(text)));
  return json;
}

std::string JsonNumber(double value) {
  std::string json;
  const bool is_count = std::abs(value) < 0x1p53 && value == std::trunc(value);  // Those get no exponent.
  if (is_count) AppendNumber(json, static_cast<int64_t>(value));
  if (!is_count) AppendNumber(json, value);
  return json;
}

std::string JsonShape(const Shape& shape) {
  std::vector<std::string> dims;
  for (int64_t dim : shape.dims()) dims.push_back(dim == kUnknownDim ? "null" : std::to_string(dim));
  return shape.has_rank() ? JsonList(dims) : "null";
}

std::string JsonList(std::span<const std::string> items) { return '[' + JoinNames(items, items.size()) + ']'; }

std::string JsonTensor(const Tensor& tensor) {
  std::string json;
  AppendElements(json, kHalves.contains(tensor.dtype()) ? Cast(tensor.Aligned(), DType::kFloat32) : tensor.Aligned(), 0,
                 tensor.shape().dims());
  return json;
}

void AppendJsonRow(std::string& json, const Tensor& rows, int64_t row) {
  AppendElements(json, rows, row * (rows.size() / rows.dim(0)), std::span(rows.shape().dims()).subspan(1));
}

JsonObject& JsonObject::Add(std::string_view key, std::string_view json) {
  if (!members_.empty()) members_ += ", ";
  members_.append(JsonString(key)).append(": ").append(json);
  return *this;
}

}  // namespace tensorctl
