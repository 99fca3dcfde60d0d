// TensorFlow Text's "fast" ops take their vocabulary compiled: a FlatBuffer, in a tensor of bytes, that holds a trie.
// These views of it check every read, so a damaged one is bad input.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "lib/base/tensor.h"

namespace tensorctl {

[[noreturn]] void FailDamagedModel();

template <class T>
T ElementAt(std::string_view bytes, size_t index) {
  if (index >= bytes.size() / sizeof(T)) FailDamagedModel();
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

// The buffer's root table. Fields go by their position in the schema; one that is absent is zero or empty.
class CompiledModel {
 public:
  explicit CompiledModel(const Tensor& bytes);  // Which must outlive it.

  template <class T>
  T Scalar(int field) const {
    const std::string_view value = Field(field);
    return value.empty() ? T() : ElementAt<T>(value, 0);
  }
  // The bytes of a string, or of a vector whose elements have that size.
  std::string_view Array(int field, size_t element_size = 1) const;
  // One of a vector of strings.
  std::string_view StringAt(int field, size_t index) const;

 private:
  // These give the rest of the buffer, from a position on.
  std::string_view From(int64_t position) const;
  std::string_view Field(int field) const;

  std::string_view ArrayBehind(std::string_view reference, size_t element_size) const;

  std::string_view buffer_;
  int64_t table_;
  std::string_view field_offsets_;
};

// A double-array trie in the layout of darts-clone. Node 0 is the root.
class DoubleArrayTrie {
 public:
  explicit DoubleArrayTrie(std::string_view units) : units_(units) {}

  // The node that these bytes lead to.
  std::optional<uint32_t> Walk(uint32_t node, std::string_view bytes) const;
  // Nothing unless a key ends there.
  std::optional<uint32_t> ValueAt(uint32_t node) const;

 private:
  uint32_t ChildrenOf(uint32_t node) const;

  std::string_view units_;
};

}  // namespace tensorctl
