// A FlatBuffer starts with the position of its root table. A table starts with the distance back to its vtable, which
// has its own size, the table's, and then each field's offset in the table, in 16 bits each. A string or vector is a
// 32-bit distance forward to a count, which the elements follow.
//
// A unit of the trie is 32 bits: the byte that leads to it (0-7), whether a key ends here (8), whether the offset
// counts in 256s (9), and the offset (10-30). A child is at node ^ offset ^ byte. The one for byte 0 has bit 31 and the
// value.
#include "lib/ops/text/compiled_model.h"

namespace tensorctl {
namespace {

constexpr uint32_t kValueUnit = 1U << 31;

}  // namespace

void FailDamagedModel() { Fail("its compiled vocabulary is damaged"); }

CompiledModel::CompiledModel(const Tensor& bytes)
    : buffer_(bytes.data<char>(), bytes.size()), table_(ElementAt<uint32_t>(buffer_, 0)) {
  const std::string_view vtable = From(table_ - ElementAt<int32_t>(From(table_), 0));
  field_offsets_ = vtable.substr(0, ElementAt<uint16_t>(vtable, 0));
}

std::string_view CompiledModel::From(int64_t position) const {
  if (position < 0 || position >= std::ssize(buffer_)) FailDamagedModel();
  return buffer_.substr(position);
}

std::string_view CompiledModel::Field(int field) const {
  const size_t slot = 2 + field;
  const uint16_t offset = slot < field_offsets_.size() / 2 ? ElementAt<uint16_t>(field_offsets_, slot) : 0;
  return offset == 0 ? std::string_view() : From(table_ + offset);
}

std::string_view CompiledModel::ArrayBehind(std::string_view reference, size_t element_size) const {
  const std::string_view array = From(reference.data() - buffer_.data() + ElementAt<uint32_t>(reference, 0));
  const size_t size = ElementAt<uint32_t>(array, 0) * element_size;
  if (size > array.size() - sizeof(uint32_t)) FailDamagedModel();
  return array.substr(sizeof(uint32_t), size);
}

std::string_view CompiledModel::Array(int field, size_t element_size) const {
  const std::string_view reference = Field(field);
  return reference.empty() ? reference : ArrayBehind(reference, element_size);
}

std::string_view CompiledModel::StringAt(int field, size_t index) const {
  const std::string_view references = Array(field, sizeof(uint32_t));
  if (index >= references.size() / sizeof(uint32_t)) FailDamagedModel();
  return ArrayBehind(references.substr(index * sizeof(uint32_t)), 1);
}

uint32_t DoubleArrayTrie::ChildrenOf(uint32_t node) const {
  const auto unit = ElementAt<uint32_t>(units_, node);
  return node ^ (unit >> 10 << ((unit & 1 << 9) != 0 ? 8 : 0));
}

std::optional<uint32_t> DoubleArrayTrie::Walk(uint32_t node, std::string_view bytes) const {
  for (const unsigned char byte : bytes) {
    node = ChildrenOf(node) ^ byte;
    if ((ElementAt<uint32_t>(units_, node) & (kValueUnit | 0xff)) != byte) return std::nullopt;
  }
  return node;
}

std::optional<uint32_t> DoubleArrayTrie::ValueAt(uint32_t node) const {
  if ((ElementAt<uint32_t>(units_, node) & 1 << 8) == 0) return std::nullopt;
  return ElementAt<uint32_t>(units_, ChildrenOf(node)) & ~kValueUnit;
}

}  // namespace tensorctl
