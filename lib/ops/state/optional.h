// A variant that holds some tensors or nothing. A branch hands its intermediate results to its gradient in these.
#pragma once

#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl {

struct OptionalTensors : Object {
  std::vector<Tensor> components;  // Empty if it has no value.
};

Tensor OptionalOf(std::vector<Tensor> components);

}  // namespace tensorctl
