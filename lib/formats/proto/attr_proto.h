// A map<string, AttrValue> of schemas/graph.proto, on the wire.
#pragma once

#include <string_view>

#include "lib/base/input_file.h"
#include "lib/codecs/wire.h"
#include "lib/graph/attr.h"

namespace tensorctl {

// Adds one entry of the map, which is a part of `file`.
void DecodeAttrEntry(std::string_view entry, const Bytes& file, AttrMap& attrs);

// Writes the map as the field of that number.
void EncodeAttrs(const AttrMap& attrs, int number, WireWriter& message);

}  // namespace tensorctl
