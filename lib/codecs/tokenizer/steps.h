// The steps of a tokenizer, each made from its part of tokenizer.json. Text is valid UTF-8 throughout.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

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

// The member, unless it is missing or null.
template <class T>
T OptionOf(const Json& spec, std::string_view key, const T& otherwise) {
  const Json& value = MemberOf(spec, key);
  return value.is_null() ? otherwise : value.get<T>();
}

inline std::string TypeOfStep(const Json& spec) { return OptionOf<std::string>(spec, "type", ""); }

}  // namespace tensorctl
