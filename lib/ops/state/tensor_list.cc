#include "lib/ops/state/tensor_list.h"

#include "kernels/cpu/combine.h"
#include "lib/ops/core/environment.h"

namespace tensorctl {
namespace {

void RequireShallow(int depth) {
  constexpr int kDeepest = 64;
  Require(depth < kDeepest, "the lists are nested more than {} deep", kDeepest);
}

}  // namespace

const TensorList& ListOf(const Tensor& handle) { return ObjectOf<TensorList>(handle, "a TensorList"); }

const TensorList& ListOf(const Tensor& handle, DType dtype) {
  const TensorList& list = ListOf(handle);
  Require(list.dtype == dtype, "the list holds {}, not {}", list.dtype, dtype);
  return list;
}

Tensor HandleOf(TensorList list) {
  return Tensor::OfHandle(DType::kVariant, std::make_shared<TensorList>(std::move(list)));
}

Tensor ZerosLikeList(const Tensor& list, int depth) {
  RequireShallow(depth);
  TensorList zeros = ListOf(list);
  for (Tensor& element : zeros.elements) {
    if (!element) continue;
    element = zeros.dtype == DType::kVariant ? ZerosLikeList(element, depth + 1)
                                             : Tensor::Zeros(zeros.dtype, element.shape());
  }
  return HandleOf(std::move(zeros));
}

Tensor AddLists(const Tensor& a, const Tensor& b, int depth) {
  RequireShallow(depth);
  TensorList sum = ListOf(a);
  const TensorList& other = ListOf(b, sum.dtype);
  Require(sum.elements.size() == other.elements.size(), "cannot add lists of {} and {} elements", sum.elements.size(),
          other.elements.size());
  sum.element_shape = MergeShapes(sum.element_shape, other.element_shape, "the element shapes");
  for (size_t i = 0; i < sum.elements.size(); ++i) {
    const Tensor x = sum.elements[i];
    const Tensor& y = other.elements[i];
    if (!x || !y) {
      sum.elements[i] = x ? x : y;
    } else if (sum.dtype == DType::kVariant) {
      sum.elements[i] = AddLists(x, y, depth + 1);
    } else {
      sum.elements[i] = Tensor(sum.dtype, MergeShapes(x.shape(), y.shape(), "the element shapes"));
      cpu::CombineLoop(cpu::Combine::kAdd, sum.dtype)(x.size(), sum.elements[i].mutable_bytes(), x.bytes(), y.bytes(),
                                                      nullptr);
    }
  }
  return HandleOf(std::move(sum));
}

}  // namespace tensorctl
