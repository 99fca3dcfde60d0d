// Writes a GraphDef in any of its three encodings.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/formats/identify.h"
#include "lib/formats/writers.h"

namespace tensorctl {

// The bytes that the graph's constants take, which is nearly all of a large file.
uint64_t ConstantBytes(const Graph& graph);
// Refuses a size that is past protobuf's limit, and says the way out.
void RequireGraphFits(uint64_t bytes);

// The graph in the wire format, with the model's signatures and init ops.
std::string EncodeGraphDef(const Model& model);

// The file appears whole or not at all. "-" is standard output.
WrittenModel WriteGraphDef(std::string_view wire, Encoding encoding, const std::string& path);
WrittenModel WriteModelAsGraphDef(const Model& model, Encoding encoding, const WriteOptions& options);

}  // namespace tensorctl
