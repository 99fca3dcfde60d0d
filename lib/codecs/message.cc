#include "lib/codecs/message.h"

#include <google/protobuf/io/coded_stream.h>

#include <limits>

#include "lib/base/error.h"

namespace tensorctl {
namespace {

using google::protobuf::io::CodedInputStream;

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

CodedInputStream StreamOver(std::string_view bytes) {
  Require(bytes.size() <= std::numeric_limits<int>::max(), "a message of {} bytes is past protobuf's limit",
          bytes.size());
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
}

void RequireIntact(bool intact) { Require(intact, "it is not a valid protobuf message"); }

}  // namespace

void ForEachField(std::string_view message, FunctionRef<void(int, std::string_view)> visit) {
  CodedInputStream stream = StreamOver(message);
  while (stream.CurrentPosition() < std::ssize(message)) {
    const uint32_t tag = stream.ReadTag();
    const uint32_t type = tag & 7;
    int size = type == kFixed64 ? 8 : 4;
    RequireIntact(tag >> 3 != 0 &&
                  (type == kDelimited ? stream.ReadVarintSizeAsInt(&size) : type < kDelimited || type == kFixed32));
    const int start = stream.CurrentPosition();
    uint64_t skipped = 0;
    RequireIntact(type == kVarint ? stream.ReadVarint64(&skipped) : stream.Skip(size));
    visit(static_cast<int>(tag >> 3), message.substr(start, stream.CurrentPosition() - start));
  }
}

std::string_view FieldBody(std::string_view message, int number) {
  std::string_view found;
  ForEachField(message, [&](int field, std::string_view body) { found = field == number ? body : found; });
  return found;
}

void ForEachVarint(std::string_view body, FunctionRef<void(int64_t)> visit) {
  CodedInputStream stream = StreamOver(body);
  for (uint64_t value = 0; stream.CurrentPosition() < std::ssize(body); visit(static_cast<int64_t>(value))) {
    RequireIntact(stream.ReadVarint64(&value));
  }
}

std::string Varint(uint64_t value) {
  uint8_t bytes[10];
  return {bytes, google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, bytes)};
}

std::string VarintField(int number, int64_t value) { return Varint(number << 3 | kVarint) + Varint(value); }

std::string DelimitedField(int number, std::string_view body) {
  return (Varint(number << 3 | kDelimited) + Varint(body.size())).append(body);
}

}  // namespace tensorctl
