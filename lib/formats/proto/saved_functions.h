// The Python functions of a TensorFlow 2 SavedModel, for which its graph has no call.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lib/formats/proto/object_graph.h"
#include "lib/graph/model.h"

namespace tensorctl {

// Lists them in Model::functions. If `wanted` names one and no signature, adds placeholders, a call and a signature for
// it; if it is empty and there is no signature, for __call__. `assets` are the tensors of the files, in their order.
void AddSavedFunctions(const ObjectGraph& objects, std::span<const std::string> assets, std::string_view wanted,
                       Model& model);

}  // namespace tensorctl
