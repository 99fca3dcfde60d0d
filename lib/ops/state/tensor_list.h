// TensorFlow 2's list of tensors. It is a value: an op changes one in place only if nobody else can see it.
#pragma once

#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl {

struct TensorList : Object {
  DType dtype = DType::kUnknown;
  Shape element_shape;           // Every element is compatible with it.
  int64_t capacity = -1;         // For pushes; -1 is no limit.
  std::vector<Tensor> elements;  // Null for one that was never set, which reads as zeros.
};

const TensorList& ListOf(const Tensor& handle);
const TensorList& ListOf(const Tensor& handle, DType dtype);
Tensor HandleOf(TensorList list);

}  // namespace tensorctl
