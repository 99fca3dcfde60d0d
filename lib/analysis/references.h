// TensorFlow 1's reference variables, which a flow has as resources.
#pragma once

#include <optional>

#include "lib/ops/registry.h"

namespace tensorctl {

// Whether its first output is a reference by its signature: a variable, or an update of one.
bool MakesReference(const OpDef& op);
// Whether TensorFlow gives its first output a reference type, as it also does for RefEnter and the like.
bool GivesReference(const Node& node);

// RefSwitch for Switch, and so on. It is the op itself if that has no such form.
const OpDef& ReferenceFormOf(const OpDef& op);

// Freezing turns variables into constants, but leaves the ops that updated them. This is the op that gives what such an
// update would. An Identity takes the second input alone.
std::optional<OpHandle> UpdateOfValue(const OpDef& op);

}  // namespace tensorctl
