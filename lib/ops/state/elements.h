// What TensorArray and TensorList share: between one tensor and a sequence of elements. A null element was never set.
#pragma once

#include <span>
#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl {

// These two share the tensor's elements.
std::vector<Tensor> UnstackElements(const Tensor& tensor);
std::vector<Tensor> SplitElements(const Tensor& tensor, const Tensor& lengths);

// `shape` with all that the elements say of theirs. Bad input if they disagree, or if it stays partly unknown.
Shape SettleElementShape(Shape shape, std::span<const Tensor> elements);

// Null elements count as zeros. `out` has room for one row each.
void StackElements(std::span<const Tensor> elements, Tensor& out);

struct Concatenation {
  Tensor values;
  Tensor lengths;
};

// Joins along the first axis. `tail` is what is known of the other axes. Null element i is lengths[i] rows of zeros.
Concatenation ConcatElements(std::span<const Tensor> elements, DType dtype, Shape tail, std::vector<int64_t> lengths);

}  // namespace tensorctl
