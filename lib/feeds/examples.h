// Feeding plain JSON features to an input that takes serialized tf.Examples.
#pragma once

#include <map>
#include <string_view>

#include "lib/analysis/flow.h"
#include "lib/analysis/names.h"

namespace tensorctl {

// The features get the dtypes that the parsing ops between the input and the outputs give them. One object is
// a batch of one unless the input is a scalar. No tensor if the JSON is not an object or a list of objects.
Tensor ExamplesForInput(const Model& model, const Endpoint& input, std::span<const Endpoint> outputs,
                        std::string_view json);

// What those ops parse from one of a flow's inputs. Empty if there are none, or if they compute the names.
std::map<std::string, DType> FeaturesOfInput(const Flow& flow, size_t input);

}  // namespace tensorctl
