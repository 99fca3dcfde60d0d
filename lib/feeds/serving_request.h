// The bodies of TensorFlow Serving's predict requests: {"instances": [a value or an object per row]}, and
// {"inputs": a value, or an object with one per input}.
#pragma once

#include <vector>

#include "lib/analysis/names.h"
#include "lib/codecs/tensor_file.h"

namespace tensorctl {

// Whether those are the members of one, and the model has no input of its name.
bool IsServingRequest(std::span<const TensorSource> values, const Names& names);

// What the request feeds, or the same values if they are none. A request for another signature is bad input.
std::vector<TensorSource> UnwrapServingRequest(std::vector<TensorSource> values, const Names& names);

}  // namespace tensorctl
