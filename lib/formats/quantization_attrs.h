// A GraphDef has no place for the scale and zero point of an input or output. So that a converted model keeps them,
// they are attributes of its node, which TensorFlow ignores: two lists, with an entry for each output of the node.
#pragma once

#include "lib/graph/model.h"

namespace tensorctl {

// Both go by the model's signatures.
void WriteQuantizationAttrs(Model& model);
void ReadQuantizationAttrs(Model& model);

}  // namespace tensorctl
