// Changes that keep a file well formed, so that they reach what its reader does with the values. An input that is not
// well formed comes back as it is.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tensorctl {

std::string MutateJson(std::string_view input, uint32_t seed);

// Needs no schema: a field that parses as a message is taken for one.
std::string MutateProtobuf(std::string_view input, uint32_t seed);

// Changes a member's name, kind or size, and mends its header's checksum.
std::string MutateTar(std::string_view input, uint32_t seed);

}  // namespace tensorctl
