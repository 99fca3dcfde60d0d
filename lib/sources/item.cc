#include "lib/sources/item.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/codecs/json_text.h"
#include "lib/codecs/unicode.h"

namespace tensorctl {

Key KeyOf(const TensorSource& value) {
  if (value.json && !value.json().starts_with('"')) return {Key::kJson, value.json()};
  // A cell has no dtype, and is read as the text that it is.
  const Tensor key = value.read(value.json ? DType::kString : DType::kUnknown);
  if (key.dtype() == DType::kString && key.size() == 1) return {Key::kText, key.scalar<std::string>()};
  return {Key::kJson, JsonTensor(key)};
}

bool ItemBlock::ReadPlain(std::span<const Item> /*items*/, const PlainColumns& /*columns*/, double* /*numbers*/,
                          Key* /*keys*/) const {
  return false;
}

std::string FoldedName(const std::string& name) {
  const bool is_ascii = std::ranges::all_of(name, [](char c) { return (c & 0x80) == 0; });
  return is_ascii ? LowerCase(name) : Utf8WithCase(name, false);
}

}  // namespace tensorctl
