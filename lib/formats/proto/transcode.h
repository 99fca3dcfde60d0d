// Between the wire format and protobuf's text and JSON encodings, for the messages in schemas/.
// `type` is a message's name there, such as "GraphDef".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/function_ref.h"

namespace tensorctl {

enum class UnknownFields { kRefuse, kSkip };

// `node_lines`, if given for a GraphDef, gets the line on which each node starts.
std::string TextToWire(std::string_view type, std::string_view text, UnknownFields unknown,
                       std::vector<int>* node_lines = nullptr);
std::string JsonToWire(std::string_view type, std::string_view json, UnknownFields unknown);

// These hand the text to `write` in pieces. They return a description of each kind of thing that it could not carry.
std::vector<std::string> WireToText(std::string_view type, std::string_view wire,
                                    FunctionRef<void(std::string_view)> write);
std::vector<std::string> WireToJson(std::string_view type, std::string_view wire,
                                    FunctionRef<void(std::string_view)> write);

}  // namespace tensorctl
