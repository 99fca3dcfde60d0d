// The steps of a tokenizer, each made from its part of tokenizer.json. Text is valid UTF-8 throughout.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/error.h"
#include "lib/codecs/json.h"

namespace tensorctl {

using TextNormalizer = std::function<std::string(std::string)>;
using PreTokenizer = std::function<std::vector<std::string>(std::vector<std::string>)>;
using TokenModel = std::function<void(const std::string& word, std::vector<int32_t>& ids)>;

// The steps of a "Sequence", whose list has that key, or else the step itself. None for null.
std::vector<const Json*> StepsOf(const Json& spec, const char* list_key);

TextNormalizer MakeNormalizer(const Json& spec);
PreTokenizer MakePreTokenizer(const Json& spec);
TokenModel MakeTokenModel(const Json& spec, bool is_byte_level);

// An id or a length. The library's own conversion would cut off a fraction, and wrap what does not fit.
inline int32_t NaturalNumberOf(const Json& value) {
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < 0 || number > INT32_MAX || number != std::trunc(number))
    Fail("it has {:.40} where an id or a length is needed", value.dump());
  return static_cast<int32_t>(number);
}

// The member, unless it is missing or null.
template <class T>
T OptionOf(const Json& spec, std::string_view key, const T& otherwise) {
  const Json& value = MemberOf(spec, key);
  if (value.is_null()) return otherwise;
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return NaturalNumberOf(value);
  } else {
    return value.get<T>();
  }
}

inline std::string TypeOfStep(const Json& spec) { return OptionOf<std::string>(spec, "type", ""); }

}  // namespace tensorctl
