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

struct Contents;

struct TensorInfo {
  DType dtype = DType::kUnknown;
  Shape shape = Shape::Unknown();
  Tensor value;                          // Null unless every element is known.
  PartialInts elements;                  // Empty unless the shape is known and only some elements are: [?, 7, 7].
  std::shared_ptr<const Contents> held;  // Of a resource or variant. Null if nothing is known.

  static TensorInfo OfValue(const Tensor& tensor) { return {tensor.dtype(), tensor.shape(), tensor}; }
  static TensorInfo OfShape(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

  // From `value` or `elements`. Nothing unless it is an int32 or int64 tensor of known, small size.
  std::optional<PartialInts> KnownElements() const;

  // `held`, or contents of which nothing is known.
  const Contents& contents() const;
  void set_contents(Contents contents);
};

// What a resource or a variant holds.
struct Contents {
  // A variable's value, any one value of a table, or any one element that a list or a TensorArray has now.
  TensorInfo item;
  Shape key_shape = Shape::Unknown();  // Of a table.

  // Of a list. Its element_shape binds later elements too, so it can be less exact than `item`.
  Shape element_shape = Shape::Unknown();
  int64_t length = kUnknownDim;
  // Of every item that has been written; nothing if none has been. Unknown unless `element_shape` is the list's own.
  std::optional<Shape> written_shape = Shape::Unknown();
};

// Only what holds for both: the description of a value that is one or the other.
TensorInfo CommonInfo(const TensorInfo& a, const TensorInfo& b);

bool Identical(const TensorInfo& a, const TensorInfo& b);

}  // namespace tensorctl
