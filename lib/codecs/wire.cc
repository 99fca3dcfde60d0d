#include "lib/codecs/wire.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <cstring>

#include "lib/base/error.h"

namespace tensorctl {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr size_t kLongestVarint = 10;

void RequireType(const WireField& field, WireField::Type type) {
  Require(field.type == type, "it is damaged: protobuf field {} has the wrong type", field.number);
}

std::string_view TakeBytes(std::string_view& bytes, uint64_t count) {
  Require(count <= bytes.size(), "it is truncated or damaged: a protobuf field needs {} bytes, but {} are left", count,
          bytes.size());
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

}  // namespace

uint64_t TakeVarint(std::string_view& bytes) {
  CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()), std::min(bytes.size(), kLongestVarint));
  uint64_t value = 0;
  Require(stream.ReadVarint64(&value), "it is truncated or damaged: a protobuf number does not end");
  bytes.remove_prefix(stream.CurrentPosition());
  return value;
}

void AppendVarint(std::string& bytes, uint64_t value) {
  uint8_t buffer[kLongestVarint];
  bytes.append(reinterpret_cast<char*>(buffer), CodedOutputStream::WriteVarint64ToArray(value, buffer) - buffer);
}

int64_t WireField::Int() const {
  RequireType(*this, kVarint);
  return static_cast<int64_t>(value);
}

uint32_t WireField::Fixed32() const {
  RequireType(*this, kFixed32);
  return static_cast<uint32_t>(value);
}

std::string_view WireField::View() const {
  RequireType(*this, kDelimited);
  return payload;
}

void WireField::ForEachInt(FunctionRef<void(int64_t)> visit) const {
  if (type != kDelimited) return visit(Int());
  for (std::string_view rest = payload; !rest.empty();) visit(static_cast<int64_t>(TakeVarint(rest)));
}

std::string_view WireField::FixedValues(size_t width) const {
  if (type != kDelimited) RequireType(*this, width == 4 ? kFixed32 : kFixed64);
  Require(payload.size() % width == 0, "it is damaged: protobuf field {} ends inside a number", number);
  return payload;
}

WireFields& WireFields::operator++() {
  field_ = {};
  if (rest_.empty()) return *this;
  const char* start = rest_.data();
  const uint64_t tag = TakeVarint(rest_);
  Require(tag >> 3 != 0 && tag >> 32 == 0, "it is damaged: {} is not a protobuf tag", tag);
  field_.number = static_cast<int>(tag >> 3);
  field_.type = static_cast<WireField::Type>(tag & 7);
  switch (field_.type) {
    case WireField::kVarint:
      field_.value = TakeVarint(rest_);
      break;
    case WireField::kFixed32:
    case WireField::kFixed64:
      field_.payload = TakeBytes(rest_, field_.type == WireField::kFixed32 ? 4 : 8);
      std::memcpy(&field_.value, field_.payload.data(), field_.payload.size());
      break;
    case WireField::kDelimited:
      field_.payload = TakeBytes(rest_, TakeVarint(rest_));
      break;
    default:
      Fail("it is damaged: {} is not a protobuf tag", tag);
  }
  field_.encoded = {start, rest_.data()};
  return *this;
}

std::string_view FindView(std::string_view message, int number) {
  std::string_view found;
  for (const WireField& field : WireFields(message)) {
    if (field.number == number) found = field.View();
  }
  return found;
}

std::vector<std::string_view> FindViews(std::string_view message, int number) {
  std::vector<std::string_view> values;
  for (const WireField& field : WireFields(message)) {
    if (field.number == number) values.push_back(field.View());
  }
  return values;
}

int64_t FindInt(std::string_view message, int number) {
  int64_t found = 0;
  for (const WireField& field : WireFields(message)) {
    if (field.number == number) found = field.Int();
  }
  return found;
}

WireWriter& WireWriter::Put(int number, int64_t value) {
  AppendVarint(bytes_, number << 3 | WireField::kVarint);
  AppendVarint(bytes_, value);
  return *this;
}

WireWriter& WireWriter::Put(int number, std::string_view bytes) {
  AppendVarint(bytes_, number << 3 | WireField::kDelimited);
  AppendVarint(bytes_, bytes.size());
  return PutEncoded(bytes);
}

WireWriter& WireWriter::PutFixed32(int number, uint32_t bits) {
  AppendVarint(bytes_, number << 3 | WireField::kFixed32);
  return PutEncoded({reinterpret_cast<const char*>(&bits), sizeof(bits)});
}

WireWriter& WireWriter::PutMapEntry(int number, std::string_view key, std::string_view value) {
  return Put(number, WireWriter().Put(kMapKey, key).Put(kMapValue, value).Take());
}

WireWriter& WireWriter::PutEncoded(std::string_view fields) {
  bytes_ += fields;
  return *this;
}

}  // namespace tensorctl
