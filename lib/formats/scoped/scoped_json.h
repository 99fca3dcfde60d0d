// Scoped JSON, the format for writing a graph by hand. docs/scoped-json.md defines it.
#pragma once

#include <string_view>

#include "lib/codecs/json.h"
#include "lib/graph/model.h"

namespace tensorctl {

inline bool IsScopedJson(const Json& document) { return document.contains("tensorctl_graph"); }

// Fills in the model's graph and signature. `text` is what the document was parsed from. Errors give the place in it.
void ReadScopedJson(const Json& document, std::string_view text, Model& model);

}  // namespace tensorctl
