// What is known of a tensor before it is computed. All of it must be true of every run: the executor
// plans memory by it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl {

// The elements of a small integer tensor, each known or not.
using PartialInts = std::vector<std::optional<int64_t>>;

struct TensorInfo {
  DType dtype = DType::kUnknown;
  Shape shape = Shape::Unknown();
  Tensor value;          // Null unless every element is known.
  PartialInts elements;  // Empty unless the shape is known and only some elements are: [?, 7, 7].
  // For a resource or variant, what it holds: a variable's value, or any one element of a list.
  std::shared_ptr<const TensorInfo> held;

  static TensorInfo OfValue(const Tensor& tensor) { return {tensor.dtype(), tensor.shape(), tensor}; }
  static TensorInfo OfShape(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

  // From `value` or `elements`. Nothing unless it is an int32 or int64 tensor of known, small size.
  std::optional<PartialInts> KnownElements() const;
};

// Only what holds for both: the description of a value that is one or the other.
TensorInfo CommonInfo(const TensorInfo& a, const TensorInfo& b);

bool Identical(const TensorInfo& a, const TensorInfo& b);

}  // namespace tensorctl
