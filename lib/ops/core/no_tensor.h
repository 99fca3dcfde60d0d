// Describes the members of an empty set, such as the items that have been written to a new list. Whatever is true of
// another tensor is true of them too, so CommonInfo gives that other one's description.
#pragma once

#include "lib/ops/core/tensor_info.h"

namespace tensorctl {

inline TensorInfo NoTensor() { return {DType::kUnknown, {0}}; }
inline bool IsNoTensor(const TensorInfo& info) { return info.dtype == DType::kUnknown && info.shape == Shape{0}; }

}  // namespace tensorctl
