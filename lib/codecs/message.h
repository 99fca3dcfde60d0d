// Protobuf messages that arrive as an op's data, walked in place. A malformed one is bad input.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/function_ref.h"

namespace tensorctl {

// Calls visit(number, body) for each field. The body of a number is its bytes on the wire, so a repeated field
// reads the same whether or not it is packed.
void ForEachField(std::string_view message, FunctionRef<void(int, std::string_view)> visit);
// The body of the last field of that number; empty if there is none.
std::string_view FieldBody(std::string_view message, int number);

void ForEachVarint(std::string_view body, FunctionRef<void(int64_t)> visit);

std::string Varint(uint64_t value);
std::string VarintField(int number, int64_t value);
std::string DelimitedField(int number, std::string_view body);

}  // namespace tensorctl
