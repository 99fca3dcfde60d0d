// From JSON values to a tensor: the inverse of JsonTensor.
#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <utility>

#include "lib/base/exact_cast.h"
#include "lib/codecs/base64.h"
#include "lib/codecs/json.h"
#include "lib/codecs/unicode.h"

namespace tensorctl {
namespace {

using Leaves = std::vector<const Json*>;

[[noreturn]] void FailFound(const Json& value, std::string_view needed) {
  Fail("found {:.60} where {} is needed", value.dump(), needed);
}

Shape ShapeOf(const Json& value) {
  Shape shape;
  for (const Json* list = &value; list->is_array(); list = &list->front()) {
    shape.Append(static_cast<int64_t>(list->size()));
    if (list->empty()) break;
  }
  return shape;
}

void CollectLeaves(const Json& value, std::span<const int64_t> dims, Leaves& leaves) {
  if (dims.empty()) {
    if (value.is_array()) FailFound(value, "a single value, as in the lists before it,");
    leaves.push_back(&value);
    return;
  }
  if (!value.is_array() || static_cast<int64_t>(value.size()) != dims[0]) {
    FailFound(value, fmt::format("a list of {}, like the ones before it,", dims[0]));
  }
  for (const Json& item : value) CollectLeaves(item, dims.subspan(1), leaves);
}

std::optional<double> NonFinite(const Json& value) {
  const auto* text = value.get_ptr<const std::string*>();
  if (text == nullptr) return std::nullopt;
  if (*text == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (*text == "Infinity") return std::numeric_limits<double>::infinity();
  if (*text == "-Infinity") return -std::numeric_limits<double>::infinity();
  return std::nullopt;
}

bool IsComplex(const Json& value) { return value.size() == 2 && value.contains("re") && value.contains("im"); }

double ToDouble(const Json& value) {
  if (const std::optional<double> special = NonFinite(value)) return *special;
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_number()) FailFound(value, "a number");
  return value.get<double>();
}

std::complex<double> ToComplex(const Json& value) {
  if (IsComplex(value)) return {ToDouble(value["re"]), ToDouble(value["im"])};
  return ToDouble(value);
}

template <class T>
T ToInteger(const Json& value) {
  if (value.is_number_unsigned() && std::in_range<T>(value.get<uint64_t>())) return value.get<T>();
  if (value.type() == Json::value_t::number_integer && std::in_range<T>(value.get<int64_t>())) return value.get<T>();
  // Past 2^53 a number that the parser took for a float may have been rounded.
  const double number = ToDouble(value);
  if (number != std::trunc(number) || std::abs(number) > 0x1p53 || !std::in_range<T>(static_cast<int64_t>(number))) {
    FailFound(value, std::is_signed_v<T> ? "an integer that fits the dtype" : "an unsigned integer");
  }
  return static_cast<T>(number);
}

// A byte's halves are added to U+FDD0 and U+FDE0, which differ in their last byte of UTF-8.
constexpr std::string_view kSpeltByteLead = "\xef\xb7";
constexpr uint8_t kHighHalf = 0x90;
constexpr uint8_t kLowHalf = 0xa0;

std::string WithSpeltBytesRestored(const std::string& text) {
  if (text.find(kSpeltByteLead) == std::string::npos) return text;
  std::string bytes;
  for (std::string_view rest = text; !rest.empty();) {
    const bool is_spelt = rest.size() >= 6 && rest.starts_with(kSpeltByteLead) && (rest[2] & 0xf8) == (kHighHalf | 8) &&
                          rest.substr(3).starts_with(kSpeltByteLead) && (rest[5] & 0xf0) == kLowHalf;
    bytes += is_spelt ? static_cast<char>((rest[2] & 0xf) << 4 | (rest[5] & 0xf)) : rest[0];
    rest.remove_prefix(is_spelt ? 6 : 1);
  }
  return bytes;
}

std::string ToBytes(const Json& value) {
  if (value.is_string()) return WithSpeltBytesRestored(value.get_ref<const std::string&>());
  if (!IsJsonBytes(value)) FailFound(value, "a string");
  return DecodeBase64(value["b64"].get_ref<const std::string&>());
}

DType NaturalType(const Leaves& leaves) {
  const auto any = [&](bool (*test)(const Json&)) {
    return std::ranges::any_of(leaves, [&](const Json* leaf) { return test(*leaf); });
  };
  if (any([](const Json& v) { return IsJsonBytes(v) || (v.is_string() && !NonFinite(v)); })) return DType::kString;
  if (any(IsComplex)) return DType::kComplex128;
  if (leaves.empty() || any([](const Json& v) { return v.is_number_float() || v.is_string(); })) return DType::kFloat64;
  if (any([](const Json& v) { return v.is_number_unsigned() && !std::in_range<int64_t>(v.get<uint64_t>()); })) {
    return DType::kUInt64;
  }
  return any([](const Json& v) { return !v.is_boolean(); }) ? DType::kInt64 : DType::kBool;
}

template <class T>
Tensor Gather(const Leaves& leaves, const Shape& shape, T (*convert)(const Json&)) {
  Tensor tensor(kDTypeOf<T>, shape);
  std::ranges::transform(leaves, tensor.mutable_data<T>(), [&](const Json* leaf) { return convert(*leaf); });
  return tensor;
}

}  // namespace

std::string WithBytesSpelt(std::string_view text) {
  std::string spelt;
  for (size_t next = 0; next < text.size();) {
    const size_t begin = next;
    const bool is_character = NextCodePoint(text, next) != TextDecoder::kMalformed;
    for (const char byte : text.substr(begin, next - begin)) {
      if (!is_character)
        spelt.append(kSpeltByteLead).append(1, static_cast<char>(kHighHalf | (byte >> 4 & 0xf))).append(kSpeltByteLead);
      spelt += is_character ? byte : static_cast<char>(kLowHalf | (byte & 0xf));
    }
  }
  return spelt;
}

bool IsJsonBytes(const Json& value) { return value.size() == 1 && value.contains("b64") && value["b64"].is_string(); }

Tensor TensorFromJson(const Json& value, DType dtype) {
  const Shape shape = ShapeOf(value);
  Leaves leaves;
  CollectLeaves(value, shape.dims(), leaves);
  if (dtype == DType::kUnknown) dtype = NaturalType(leaves);
  if (dtype == DType::kString) return Gather(leaves, shape, ToBytes);
  if (dtype == DType::kUInt64) return Gather(leaves, shape, ToInteger<uint64_t>);
  if (kComplexes.contains(dtype)) return ExactCast(Gather(leaves, shape, ToComplex), dtype);
  if (dtype == DType::kInt64) return Gather(leaves, shape, ToInteger<int64_t>);
  return ExactCast(Gather(leaves, shape, ToDouble), dtype);  // A double holds every narrower integer.
}

}  // namespace tensorctl
