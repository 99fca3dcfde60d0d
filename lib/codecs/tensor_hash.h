// A hash by which a resumed job knows a value again. Progress records hold it, so it never changes.
#pragma once

#include <cstdint>

#include "lib/base/tensor.h"

namespace tensorctl {

uint64_t TensorFingerprint(const Tensor& tensor);

}  // namespace tensorctl
