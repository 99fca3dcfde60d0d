// The GraphDef of schemas/graph.proto, on the wire.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/input_file.h"
#include "lib/graph/graph.h"

namespace tensorctl {

// `message` is a part of `file`, which the graph's large constants keep alive.
Graph DecodeGraph(std::string_view message, const Bytes& file);

// Equal graphs give equal bytes.
std::string EncodeGraph(const Graph& graph);

// Drops the uninterpreted fields that describe the arguments, for a caller that changes their types.
void ForgetArgumentAttrs(Function& function);

// Whether the first of its nodes has an op. This tells a GraphDef from the messages that begin like one.
bool StartsWithNode(std::string_view message);

}  // namespace tensorctl
