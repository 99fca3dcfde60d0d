#include "lib/ops/state/tensor_list.h"

#include "lib/ops/core/environment.h"

namespace tensorctl {

const TensorList& ListOf(const Tensor& handle) { return ObjectOf<TensorList>(handle, "a TensorList"); }

const TensorList& ListOf(const Tensor& handle, DType dtype) {
  const TensorList& list = ListOf(handle);
  Require(list.dtype == dtype, "the list holds {}, not {}", list.dtype, dtype);
  return list;
}

Tensor HandleOf(TensorList list) {
  return Tensor::OfHandle(DType::kVariant, std::make_shared<TensorList>(std::move(list)));
}

}  // namespace tensorctl
