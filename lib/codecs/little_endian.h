// Fields of binary file headers.
#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "lib/base/error.h"

namespace tensorctl {

template <class T>
T FieldAt(std::string_view bytes, size_t offset) {
  Require(offset <= bytes.size() && sizeof(T) <= bytes.size() - offset, "it ends inside its header, after {} bytes",
          bytes.size());
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

template <class T>
void AppendField(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

}  // namespace tensorctl
