// Protocol Buffers' wire format, field by field. Unlike a generated parser this copies nothing, so weights
// stay in the mapped file, and a field that nobody interprets can be kept as it came.
#pragma once

#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/function_ref.h"

namespace tensorctl {

// Points into its message. Asking for another type than the one on the wire is bad input.
struct WireField {
  enum Type : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

  int number = 0;
  Type type = kVarint;
  uint64_t value = 0;        // Of a varint or a fixed-size number.
  std::string_view payload;  // What follows the tag and the length.
  std::string_view encoded;  // The whole field.

  int64_t Int() const;
  uint32_t Fixed32() const;
  std::string_view View() const;  // A string, bytes or a message.
  std::string String() const { return std::string(View()); }

  // The values that this field adds to a repeated one, packed or not: varints, or the bytes of fixed-size numbers.
  void ForEachInt(FunctionRef<void(int64_t)> visit) const;
  std::string_view FixedValues(size_t width) const;
};

// `for (const WireField& field : WireFields(message))`. A malformed message is bad input.
class WireFields {
 public:
  explicit WireFields(std::string_view message) : rest_(message) { ++*this; }

  WireFields begin() const { return *this; }
  std::default_sentinel_t end() const { return {}; }
  bool operator==(std::default_sentinel_t) const { return field_.number == 0; }
  const WireField& operator*() const { return field_; }
  WireFields& operator++();

 private:
  std::string_view rest_;
  WireField field_;
};

// The last field of that number, or its default.
std::string_view FindView(std::string_view message, int number);
int64_t FindInt(std::string_view message, int number);
// All of a repeated one.
std::vector<std::string_view> FindViews(std::string_view message, int number);

// A map is a repeated message of these two fields.
enum MapEntryField { kMapKey = 1, kMapValue = 2 };

// Removes a varint from the front.
uint64_t TakeVarint(std::string_view& bytes);
void AppendVarint(std::string& bytes, uint64_t value);

// Builds a message. Put writes a field always; PutUnlessDefault leaves out zero and empty, as proto3 does.
class WireWriter {
 public:
  WireWriter& Put(int number, int64_t value);
  WireWriter& Put(int number, std::string_view bytes);
  WireWriter& PutFixed32(int number, uint32_t bits);
  WireWriter& PutUnlessDefault(int number, int64_t value) { return value == 0 ? *this : Put(number, value); }
  WireWriter& PutUnlessDefault(int number, std::string_view bytes) {
    return bytes.empty() ? *this : Put(number, bytes);
  }
  WireWriter& PutMapEntry(int number, std::string_view key, std::string_view value);
  WireWriter& PutEncoded(std::string_view fields);

  std::string Take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

}  // namespace tensorctl
